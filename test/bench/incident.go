package main

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/breakwater/breakwater/test/internal/contender"
	"github.com/breakwater/breakwater/test/internal/gunicorn"
	"github.com/breakwater/breakwater/test/internal/tools"
	"github.com/breakwater/breakwater/test/worlds"
)

// incidentStage plays the incident's worlds against a real gunicorn. nginx and HAProxy
// cannot learn a cap, so they are told the number of workers.
func incidentStage() stage {
	return stage{
		rivals: func(worlds.World) []contender.Name {
			return []contender.Name{contender.None, contender.LongTTL, contender.Nginx, contender.HAProxy}
		},
		charted: func(w worlds.World) []worlds.Measure {
			logins := worlds.Users.NeverIn()
			if w.Outage {
				logins = worlds.Recovery()
			}
			return []worlds.Measure{worlds.Regulars.Failing(), logins, worlds.PeakCalls()}
		},
		shown: []worlds.Measure{worlds.Regulars.Wait(90), worlds.Regulars.Wait(99), worlds.Users.Failing(), worlds.Culprits.Wait(50)},
		start: func(r *rig, t *trial) error {
			if !strings.HasPrefix(t.Name, "incident-") {
				return errors.New("gunicorn plays only the sets incident and variants; use make faults")
			}
			if err := r.startGunicorn(t); err != nil {
				return err
			}
			return r.startProxies(t, contender.Settings{MaxConcurrent: gunicorn.Workers, AllowTTL: worlds.ShortAllowTTL})
		},
	}
}

func (r *rig) startGunicorn(t *trial) error {
	dir, err := os.MkdirTemp(r.dir, "gunicorn-")
	if err != nil {
		return err
	}
	hook, err := gunicorn.Start(r.ctx, dir)
	if err != nil {
		return err
	}
	t.webhook = webhook{address: hook.Address, token: t.gunicornToken, stop: sync.OnceFunc(hook.Stop)}
	r.later(t.stop)
	t.play = func(ctx context.Context, ask worlds.AskFunc) (worlds.Result, error) {
		acted := make(chan error, 1)
		var troublePeak int
		go func() { acted <- act(ctx, hook, t.World, &troublePeak) }()
		tries, err := t.Load(ctx, ask), <-acted
		peak := hook.Calls().Peak
		return worlds.Result{World: t.World, Tries: tries, Peak: peak, ReplicaPeak: peak, TroublePeak: troublePeak}, err
	}
	return nil
}

// act gives gunicorn the world's one fault, from its Start to its End, and notes the peak of an outage.
func act(ctx context.Context, hook *gunicorn.Webhook, w worlds.World, peak *int) error {
	began, ill := time.Now(), gunicorn.Healthy()
	if w.Outage {
		ill.Outage = w.Faults[0].Wait
	} else {
		ill.DenyAfter = w.Faults[0].Wait
	}
	tools.SleepUntil(ctx, began.Add(w.Start))
	hook.ResetPeak()
	if err := hook.Set(ill); err != nil || !w.Outage {
		return err
	}
	tools.SleepUntil(ctx, began.Add(w.End))
	*peak = hook.Calls().Peak
	return hook.Set(gunicorn.Healthy())
}

// gunicornToken gives a review the token that gunicorn would judge as the world says.
func (t *trial) gunicornToken(r worlds.Review) string {
	user := "user-" + r.Name + t.tag
	switch s := r.Stream; {
	case s.Group == worlds.Regulars:
		return gunicorn.Token("system:node:" + r.Name + t.tag)
	case !s.Bad:
		return gunicorn.Token(user)
	case s.Look == worlds.Login:
		return gunicorn.WrongToken(user)
	case s.Look == worlds.ServiceAccount:
		return gunicorn.ServiceAccountToken(r.Name) + t.tag
	default:
		return r.Token + t.tag
	}
}
