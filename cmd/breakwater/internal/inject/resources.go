package inject

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/breakwater/breakwater/config/yamldoc"
	"github.com/breakwater/breakwater/proxy/memory"
)

// cpuLimit is five times the request, and small enough to fit most quotas.
const cpuLimit = "500m"

var fitted = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}

// Amounts is a flag that takes resources as `kubectl set resources` does.
type Amounts corev1.ResourceList

// Set adds to the amounts.
func (a *Amounts) Set(text string) error {
	if *a == nil {
		*a = Amounts{}
	}
	for entry := range strings.SplitSeq(text, ",") {
		key, value, _ := strings.Cut(entry, "=")
		name := corev1.ResourceName(key)
		amount, err := resource.ParseQuantity(value)
		if err != nil || amount.Sign() <= 0 || !slices.Contains(fitted, name) && name != corev1.ResourceEphemeralStorage {
			return errors.New("write it like cpu=200m,memory=256Mi")
		}
		(*a)[name] = amount
	}
	return nil
}

// needsCPULimit reports whether a quota may demand one. A quota is often not in
// the manifests, but then shows in the webhook's own limit.
func (in *injection) needsCPULimit() bool {
	_, limited := in.webhook.Resources.Limits[corev1.ResourceCPU]
	return limited || slices.ContainsFunc(in.all("", "ResourceQuota"), func(o *object) bool { return o.Get("spec", "hard", "limits.cpu").Exists() })
}

// resize gives the sidecar at this node the resources that were asked for. It had was before.
func (in *injection) resize(at yamldoc.Node, sidecar corev1.Container, was corev1.ResourceRequirements) error {
	now := corev1.ResourceRequirements{Requests: overlay(sidecar.Resources.Requests, in.Requests), Limits: overlay(sidecar.Resources.Limits, in.Limits)}
	for name, limit := range now.Limits {
		_, requestGiven := in.Requests[name]
		_, limitGiven := in.Limits[name]
		switch request := now.Requests[name]; {
		case request.Cmp(limit) <= 0:
		case !requestGiven:
			now.Requests[name] = limit
		case !limitGiven:
			now.Limits[name] = request
		default:
			return fmt.Errorf("--requests asks for more %s (%s) than --limits allows (%s)", name, &request, &limit)
		}
	}
	at.Get("resources").Set(now)
	if i := slices.IndexFunc(sidecar.Env, func(v corev1.EnvVar) bool { return v.Name == "GOMEMLIMIT" }); i >= 0 && !now.Limits.Memory().Equal(*sidecar.Resources.Limits.Memory()) {
		at.Get("env", strconv.Itoa(i), "value").Set(fmt.Sprint(int64(memory.OfContainer(now.Limits.Memory().Value()))>>20, "MiB"))
	}
	if in.pod.Resources != nil {
		in.growPod(was, now)
	}
	return nil
}

func overlay(defaults corev1.ResourceList, given Amounts) corev1.ResourceList {
	all := corev1.ResourceList{}
	maps.Copy(all, defaults)
	maps.Copy(all, given)
	return all
}

// growPod adds the sidecar's share to a pod that has one budget for all its containers, so that the webhook keeps its own.
func (in *injection) growPod(was, now corev1.ResourceRequirements) {
	for _, name := range fitted {
		grow := func(section string, amount, from, to resource.Quantity) {
			amount.Add(to)
			amount.Sub(from)
			in.podNode.Get("resources", section, string(name)).Set(&amount)
		}
		limit, limited := in.pod.Resources.Limits[name]
		request, requested := in.pod.Resources.Requests[name]
		if limited {
			grow("limits", limit, most(was, name), most(now, name))
		}
		// A pod's request defaults to its containers', or if they have none to its limit.
		if limited && !requested && !slices.ContainsFunc(in.containers(), func(c corev1.Container) bool { return new(most(c.Resources, name)).Sign() > 0 }) {
			request, requested = limit, true
		}
		if requested && limited && request.Equal(limit) { // it stays in the Guaranteed class
			grow("requests", request, most(was, name), most(now, name))
		} else if requested {
			grow("requests", request, was.Requests[name], now.Requests[name])
		}
	}
}

// most is a container's limit, or with none its request.
func most(r corev1.ResourceRequirements, name corev1.ResourceName) resource.Quantity {
	if limit, limited := r.Limits[name]; limited {
		return limit
	}
	return r.Requests[name]
}
