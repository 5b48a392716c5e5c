package main

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/score"
)

// kind is the sort of webhook that a row puts to the test.
type kind int

const (
	logins kind = iota
	accessReviews
	creates
)

// layout is what stands behind the address that kube-apiserver calls.
type layout int

const (
	// single is one webhook.
	single layout = iota
	// listed is three replicas, each of which the proxy is told of.
	listed
	// balanced is three replicas behind a balancer that picks by connection.
	balanced
	// sidecars is two pods behind such a balancer, each a proxy and its webhook.
	sidecars
)

func (l layout) replicas() int { return [...]int{single: 1, listed: 3, balanced: 3, sidecars: 2}[l] }

// contenders are those that a layout can be built with and that are worth
// comparing. With no proxy, nothing can take a list of replicas.
func (l layout) contenders() contender.Names {
	switch l {
	case single:
		return contender.Names{contender.None, contender.Breakwater}
	case balanced:
		return contender.Names{contender.None, contender.HAProxy, contender.Breakwater}
	default:
		return contender.Names{contender.HAProxy, contender.Breakwater}
	}
}

type group string

const (
	loads    group = "loads"
	faults   group = "faults"
	replicas group = "replicas"

	groupNames = string(loads + ", " + faults + " and " + replicas)
)

// row is one load or fault. The first of its targets is the one charted.
type row struct {
	score.Scenario
	group  group
	kind   kind
	layout layout
	// http2 makes the webhook speak TLS and HTTP/2, as it always does for creates.
	http2 bool

	// maxConcurrent, unless zero, is each replica's cap. upstream and settings are
	// the rest of Breakwater's config, as for harness.Webhook.
	maxConcurrent int
	upstream      string
	settings      []string

	// timeout and failurePolicy are kube-apiserver's for this webhook, and paths
	// are where admission webhooks are registered. Each has a default.
	timeout       time.Duration
	failurePolicy string
	paths         []string

	// rate is about how many requests a second the row sends, or alone.
	rate int64
	// long marks a row that should start early.
	long bool
	play play
}

// play drives one trial. It starts with a healthy webhook that one request has passed.
type play func(context.Context, *trial) score.Figures

func about(name, story string, targets ...score.Target) score.Scenario {
	return score.Scenario{Name: name, Story: story, Targets: targets}
}

func in(g group, rows ...row) []row {
	for i := range rows {
		rows[i].group = g
	}
	return rows
}

func rows() []row {
	return slices.Concat(in(loads, loadRows()...), in(faults, faultRows()...), in(replicas, replicaRows()...))
}

func chooseRows(list string) ([]row, error) {
	words := strings.Split(list, ",")
	names := func(word string, r row) bool {
		matched, _ := path.Match(word, r.Name) // A malformed pattern matches nothing.
		return matched || word == string(r.group) || word == "all"
	}
	for _, word := range words {
		if !slices.ContainsFunc(rows(), func(r row) bool { return names(word, r) }) {
			return nil, fmt.Errorf("%q names no row or group; -list shows them", word)
		}
	}
	return slices.DeleteFunc(rows(), func(r row) bool {
		return !slices.ContainsFunc(words, func(word string) bool { return names(word, r) })
	}), nil
}
