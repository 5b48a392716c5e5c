package monitor

import (
	"cmp"

	"go.uber.org/zap"

	"github.com/breakwater/breakwater/breaker"
	"github.com/breakwater/breakwater/proxy/internal/telemetry/stats"
	"github.com/breakwater/breakwater/proxy/review"
	"github.com/breakwater/breakwater/proxy/status"
	"github.com/breakwater/breakwater/proxy/status/health"
)

// The log has changes of state, never a line for a review, so that it stays
// readable in a flood.

// LogGate logs each opening and closing of a circuit, and each large move of a limit.
func LogGate(log *zap.Logger, c breaker.Change) {
	why := zap.String("why", c.Why)
	circuit := []zap.Field{zap.Stringer("kind", review.Kind(c.Class)), zap.String("path", c.Service), why}
	switch {
	case c.To > 0:
		log.Info("limit moved", zap.String("replica", c.Replica), zap.Int("from", c.From), zap.Int("to", c.To), why)
	case c.State == breaker.Closed:
		log.Info("circuit closed", circuit...)
	default:
		log.Warn("circuit opened", circuit...)
	}
}

// LogConditions returns what logs each change of a condition.
func LogConditions(log *zap.Logger) func(health.Status, health.Condition) {
	return func(from health.Status, to health.Condition) {
		// Under a mixed load a condition may go to Progressing and back many times a second.
		level := zap.DebugLevel
		switch {
		case to.Status == health.False:
			level = zap.WarnLevel
		case from == health.False, from == health.Unknown && to.Status == health.Progressing:
			level = zap.InfoLevel
		}
		log.Log(level, "condition changed",
			zap.String("condition", string(to.Type)), zap.String("from", string(from)), zap.String("to", string(to.Status)),
			zap.String("reason", to.Reason), zap.String("detail", to.Message))
	}
}

// replicaLog logs each replica that is left out, and its return to full service.
// One that is easing in still counts as out, so that one that flaps is logged once.
type replicaLog map[string]bool

func (l *replicaLog) update(log *zap.Logger, replicas []breaker.ReplicaSnapshot) {
	out := replicaLog{}
	for _, r := range replicas {
		was := (*l)[r.Address]
		out[r.Address] = r.State != breaker.InService
		switch {
		case out[r.Address] && !was:
			log.Warn("replica left out", zap.String("replica", r.Address), zap.Stringer("reason", r.Reason))
		case !out[r.Address] && was:
			log.Info("replica back in service", zap.String("replica", r.Address))
		}
	}
	*l = out
}

// troubleLog logs each unwelcome outcome as it enters the last minute's, and as it leaves them.
type troubleLog status.Outcomes

func (l *troubleLog) update(log *zap.Logger, recent stats.Reviews) {
	now := troubleLog{}
	for labels, n := range recent {
		if ended := status.TallyOf(cmp.Or(labels.Cause, labels.Outcome), n); ended.Unanswered()+ended.Malformed > 0 {
			now[labels.Outcome] += n
		}
	}
	for outcome, n := range now {
		if (*l)[outcome] == 0 {
			log.Warn("reviews began to go without the webhook's answer", zap.String("outcome", string(outcome)), zap.Uint64("reviews", n))
		}
	}
	for outcome := range *l {
		if now[outcome] == 0 {
			log.Info("no more reviews with this outcome", zap.String("outcome", string(outcome)))
		}
	}
	*l = now
}
