package proxy

import "github.com/breakwater/breakwater/proxy/status/health"

// Kind is a kind of review, as the status page names it.
type Kind string

// The kinds. KindUnknown is a body that was not read.
const (
	KindTokenReview         Kind = "TokenReview"
	KindSubjectAccessReview Kind = "SubjectAccessReview"
	KindAdmissionReview     Kind = "AdmissionReview"
	KindOther               Kind = "Other"
	KindUnknown             Kind = "Unknown"
)

// Flow is a token's rank, as the status page names it.
type Flow string

// The flows, highest first.
const (
	FlowKnown     Flow = "known"
	FlowReturning Flow = "returning"
	FlowNew       Flow = "new"
	FlowDoubtful  Flow = "doubtful"
)

// CircuitState is a circuit's state, as the status page names it.
type CircuitState string

// The circuit states.
const (
	CircuitClosed   CircuitState = "closed"
	CircuitHalfOpen CircuitState = "half-open"
	CircuitOpen     CircuitState = "open"
)

// ReplicaState is a replica's state, as the status page names it.
type ReplicaState string

// The replica states.
const (
	ReplicaInService ReplicaState = "in-service"
	ReplicaEasingIn  ReplicaState = "easing-in"
	ReplicaLeftOut   ReplicaState = "left-out"
)

// ConditionType names a Condition.
type ConditionType string

// The conditions.
const (
	ConditionResolves          = ConditionType(health.Resolves)
	ConditionConnects          = ConditionType(health.Connects)
	ConditionHandshakes        = ConditionType(health.Handshakes)
	ConditionAnswers           = ConditionType(health.Answers)
	ConditionCertificatesValid = ConditionType(health.CertificatesValid)
	ConditionCanaryPasses      = ConditionType(health.CanaryPasses)
)

// ConditionStatus is the state of a Condition.
type ConditionStatus string

// The statuses. A failing condition is Progressing for ten seconds, then False.
const (
	ConditionTrue        = ConditionStatus(health.True)
	ConditionProgressing = ConditionStatus(health.Progressing)
	ConditionFalse       = ConditionStatus(health.False)
	ConditionUnknown     = ConditionStatus(health.Unknown)
)
