package main

import "github.com/breakwater/breakwater/test/internal/score"

var (
	failed       = score.Measure{Key: "failedPercent", Label: "Requests that fail", Unit: score.Failed}
	othersFailed = score.Measure{Key: "othersFailedPercent", Label: "Others' requests that fail", Unit: score.Failed}
	beyondHung   = score.Measure{Key: "failedBeyondHungPercent", Label: "Failures beyond those that hung", Unit: score.Failed}
	hung         = score.Measure{Key: "hungPercent", Label: "Requests with a call that hung", Unit: score.Failed}
	firstTry     = score.Measure{Key: "loginsFirstTryPercent", Label: "Logins on the first try", Unit: score.Passed}
	knownFailed  = score.Measure{Key: "knownFailedPercent", Label: "Known users' requests that fail", Unit: score.Failed}
	refusals     = score.Measure{Key: "failedTries", Label: "Tries that fail"}
	wronglyIn    = score.Measure{Key: "wronglyLetIn", Label: "Let in against the webhook's will"}
	allIn        = score.Measure{Key: "allInSeconds", Label: "All are in after", Unit: score.Seconds, Missing: "not in time"}
	outFor       = score.Measure{Key: "outSeconds", Label: "Failures go on for", Unit: score.Seconds, Missing: "to the end"}
	usedAgain    = score.Measure{Key: "usedAgainSeconds", Label: "The replica is used again after", Unit: score.Seconds, Missing: "not in time"}
	leastShare   = score.Measure{Key: "leastSharePercent", Label: "Least share of the calls", Unit: score.Passed}
	callsEach    = score.Measure{Key: "callsPerRequest", Label: "Calls for each request", Unit: score.Ratio}
	peakCalls    = score.Measure{Key: "peakCallsAtReplica", Label: "Peak calls at one replica"}
	latencyP99   = score.Measure{Key: "latencyP99Milliseconds", Label: "Latency, p99", Unit: score.Milliseconds}
	peakMemory   = score.Measure{Key: "peakMemoryMiB", Label: "Peak memory", Unit: score.MiB, Missing: "-"}
)

func measures() []score.Measure {
	return []score.Measure{
		failed, othersFailed, hung, beyondHung, firstTry, knownFailed, refusals, wronglyIn,
		allIn, outFor, usedAgain, leastShare, callsEach, peakCalls, latencyP99, peakMemory,
	}
}
