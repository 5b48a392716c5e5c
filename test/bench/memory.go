package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/breakwater/breakwater/test/internal/harness"
	"github.com/breakwater/breakwater/test/internal/score"
)

const (
	// podGoLimit is the manifests' setting, and mostInPodMiB what must then fit in their limit.
	podGoLimit   = "GOMEMLIMIT=400MiB"
	mostInPodMiB = 450

	objectSize = 1_000_000
	// objectsEach is a webhook's objects at once, and policyTakes how long it holds one.
	objectsEach = 64
	policyTakes = 2 * time.Second

	tokenWebhooks = 50
	usersEach     = 10_000
)

func memoryRows(*bench) (rows []row) {
	for _, scale := range []struct {
		suffix string
		times  int
	}{{"", 1}, {"-x10", 10}} {
		objects, users := objectsEach*scale.times, usersEach*scale.times
		for _, webhooks := range []int{8, 12} {
			rows = append(rows, row{
				fmt.Sprint("objects-", webhooks, scale.suffix),
				fmt.Sprintf("%d admission webhooks each get %d objects of 1 MB at once, and take %v; %s", webhooks, objects, policyTakes, podGoLimit),
				func(r *rig, s *score.Scenario) error { return r.largeObjects(s, webhooks, objects) },
			})
		}
		rows = append(rows, row{
			"users" + scale.suffix, fmt.Sprintf("%d webhooks each allow %d users; %s", tokenWebhooks, users, podGoLimit),
			func(r *rig, s *score.Scenario) error { return r.manyUsers(s, users) },
		})
	}
	return append(rows, row{"save", fmt.Sprintf("%d reviews a second, while %d allows are saved", pacedRate, savedAllows), (*rig).reviewsDuringSave})
}

// launchInPod serves one upstream under many names, with default settings.
func (r *rig) launchInPod(url string, webhooks int) (*harness.Process, error) {
	config := harness.Config{State: "dir: state"}
	for i := range webhooks {
		config.Webhooks = append(config.Webhooks, harness.Webhook{Name: fmt.Sprint("w", i), URL: url + pathOf(i), Settings: []string{"path: " + pathOf(i)}})
	}
	return r.launch(harness.Options{Config: config.YAML(), Env: []string{podGoLimit}})
}

func pathOf(webhook int) string { return fmt.Sprint("/w", webhook) }

func recordPeak(s *score.Scenario, p *harness.Process) error {
	used, err := usageOf(p.PID())
	s.Record(peakMemory, used.peakMiB, score.AtMost(mostInPodMiB))
	s.Charted = []string{peakMemory}
	return err
}

// largeObjects gives each object a connection, as kube-apiserver does.
func (r *rig) largeObjects(s *score.Scenario, webhooks, each int) error {
	address, err := r.serve(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.Copy(io.Discard, req.Body)
		time.Sleep(policyTakes)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.WriteString(w, `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{"uid":"uid","allowed":true}}`)
	}))
	if err != nil {
		return err
	}
	p, err := r.launchInPod("http://"+address, webhooks)
	if err != nil {
		return err
	}
	var admitted, rejected atomic.Int64
	review, all := harness.AdmissionReview("uid", objectSize), webhooks*each
	err = inLanes(r.ctx, all, all, func(c *caller, i int) error {
		got, err := c.post(p.Address, pathOf(i%webhooks)+"?timeout=10s", review)
		switch {
		case err != nil || got.status != http.StatusOK: // It is counted below, as an error.
		case bytes.Contains(got.body, []byte(`"allowed":true`)):
			admitted.Add(1)
		default:
			rejected.Add(1)
		}
		c.close()
		clear(c.connections)
		return nil
	})
	s.Record("objects admitted", float64(admitted.Load()), score.AtLeast(1))
	s.Record("objects rejected, for the client to retry", float64(rejected.Load()))
	s.Record("errors, to which failurePolicy applies", float64(int64(all)-admitted.Load()-rejected.Load()))
	return errors.Join(err, recordPeak(s, p))
}

func (r *rig) manyUsers(s *score.Scenario, each int) error {
	hook, err := r.startInstantHook(2)
	if err != nil {
		return err
	}
	p, err := r.launchInPod(hook.url(), tokenWebhooks)
	if err != nil {
		return err
	}
	err = inLanes(r.ctx, lanes, tokenWebhooks*each, func(c *caller, i int) error {
		return c.expect(p, pathOf(i%tokenWebhooks), token{good: true, number: i}, "allowed")
	})
	if err != nil {
		return err
	}
	status, err := p.ReadStatus()
	kept := 0
	for _, w := range status.Webhooks {
		kept += w.Cache.Allows
	}
	s.Record("allows kept", float64(kept))
	return errors.Join(err, recordPeak(s, p))
}
