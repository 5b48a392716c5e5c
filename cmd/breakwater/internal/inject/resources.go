package inject

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/breakwater/breakwater/proxy/memory"
)

// cpuLimit is five times the request, and small enough to fit most quotas.
const cpuLimit = "500m"

var (
	fitted    = []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}
	errAmount = errors.New("write it like cpu=200m,memory=256Mi")
)

// Amounts is a flag that takes resources as `kubectl set resources` does.
type Amounts corev1.ResourceList

// Type names the flag's value in help.
func (a *Amounts) Type() string   { return "AMOUNTS" }
func (a *Amounts) String() string { return "" }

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
			return errAmount
		}
		(*a)[name] = amount
	}
	return nil
}

// needsCPULimit reports whether a quota may demand one. A quota is often not in
// the manifests, but then shows in the webhook's own limit.
func (in *injection) needsCPULimit() bool {
	_, limited := in.webhook().Resources.Limits[corev1.ResourceCPU]
	return limited || slices.ContainsFunc(in.all("", "ResourceQuota"), func(o *object) bool { return o.get("spec", "hard", "limits.cpu").Kind != 0 })
}

// resize gives the sidecar, which is or will be at this index, the resources that were asked for.
func (in *injection) resize(index int, sidecar corev1.Container) error {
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
	at := in.podPath.to("containers").at(index)
	in.workload.set(at.to("resources"), nodeOf(now))
	if i := slices.IndexFunc(sidecar.Env, func(v corev1.EnvVar) bool { return v.Name == "GOMEMLIMIT" }); i >= 0 && !now.Limits.Memory().Equal(*sidecar.Resources.Limits.Memory()) {
		in.workload.set(at.to("env").at(i).to("value"), nodeOf(fmt.Sprint(int64(memory.OfContainer(now.Limits.Memory().Value()))>>20, "MiB")))
	}
	var was corev1.ResourceRequirements
	if index < len(in.pod.Containers) {
		was = sidecar.Resources
	}
	if in.pod.Resources != nil {
		in.growPod(was, now)
	}
	return errors.Join(in.checkRanges(now), in.checkQuotas())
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
			in.workload.set(in.podPath.to("resources", section, string(name)), nodeOf(&amount))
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

// checkRanges refuses a sidecar that a LimitRange in the manifests would refuse.
func (in *injection) checkRanges(sidecar corev1.ResourceRequirements) error {
	for _, o := range in.all("", "LimitRange") {
		spec, err := decode[corev1.LimitRangeSpec](o, "spec")
		if err != nil {
			return err
		}
		for _, item := range filter(spec.Limits, func(item corev1.LimitRangeItem) bool { return item.Type == corev1.LimitTypeContainer }) {
			for _, name := range fitted {
				highest, capped := item.Max[name]
				if request := sidecar.Requests[name]; capped && highest.Cmp(most(sidecar, name)) < 0 || request.Cmp(item.Min[name]) < 0 {
					return fmt.Errorf("the sidecar's %s (%s to %s) is outside %s; pass --requests and --limits that fit it", name, &request, new(most(sidecar, name)), o)
				}
			}
		}
	}
	return nil
}

// checkQuotas refuses a workload that would alone exceed a ResourceQuota in the manifests.
func (in *injection) checkQuotas() error {
	pod, err := decode[corev1.PodSpec](in.workload, in.podPath...)
	if err != nil {
		return err
	}
	replicas, _ := decode[int64](in.workload, "spec", "replicas") // none means one
	requests, limits := corev1.ResourceList{}, corev1.ResourceList{}
	for _, container := range pod.Containers {
		addTo(requests, container.Resources.Requests)
		addTo(limits, container.Resources.Limits)
	}
	if pod.Resources != nil {
		maps.Copy(requests, pod.Resources.Requests)
		maps.Copy(limits, pod.Resources.Limits)
	}
	totals := map[string]corev1.ResourceList{"": requests, "requests.": requests, "limits.": limits}
	for _, o := range in.all("", "ResourceQuota") {
		spec, err := decode[corev1.ResourceQuotaSpec](o, "spec")
		if err != nil {
			return err
		}
		for _, prefix := range slices.Sorted(maps.Keys(totals)) {
			for _, name := range fitted {
				hard, set := spec.Hard[corev1.ResourceName(prefix)+name]
				total := totals[prefix][name].DeepCopy()
				total.Mul(cmp.Or(replicas, 1))
				if set && len(spec.Scopes) == 0 && spec.ScopeSelector == nil && total.Cmp(hard) > 0 {
					return fmt.Errorf("with the sidecar, %s needs %s of %s%s, and %s allows %s; raise it, or pass smaller --requests and --limits", in.workload, &total, prefix, name, o, &hard)
				}
			}
		}
	}
	return nil
}

func addTo(sums, more corev1.ResourceList) {
	for name, amount := range more {
		amount.Add(sums[name])
		sums[name] = amount
	}
}
