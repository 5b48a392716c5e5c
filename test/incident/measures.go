package main

import "github.com/breakwater/breakwater/test/internal/score"

var (
	nodeSuccess    = score.Measure{Key: "nodeSuccessPercent", Label: "Node requests that succeed", Unit: score.Passed}
	nodeP90        = score.Measure{Key: "nodeP90Milliseconds", Label: "Node request, p90", Unit: score.Milliseconds}
	nodeP99        = score.Measure{Key: "nodeP99Milliseconds", Label: "Node request, p99", Unit: score.Milliseconds}
	loginsFirstTry = score.Measure{Key: "loginsFirstTryPercent", Label: "Logins on the first try", Unit: score.Passed}
	loginsInTheEnd = score.Measure{Key: "loginsWithinThreeTriesPercent", Label: "Logins within 3 tries", Unit: score.Passed}
	recovery       = score.Measure{Key: "recoverySeconds", Label: "First login after the outage", Unit: score.Seconds, Missing: "over 60 s"}
	badPassed      = score.Measure{Key: "badTokensPassed", Label: "Bad tokens that pass"}
	badMedian      = score.Measure{Key: "badTokenMedianMilliseconds", Label: "Bad token's wait, median", Unit: score.Milliseconds}
	badLongest     = score.Measure{Key: "badTokenLongestMilliseconds", Label: "Bad token's wait, longest", Unit: score.Milliseconds}
	burstFirstTry  = score.Measure{Key: "burstFirstTryPercent", Label: "The burst's logins on the first try", Unit: score.Passed}
	// burstPeak shows that the burst did raise the limit.
	burstPeak  = score.Measure{Key: "burstPeakCalls", Label: "Peak calls in the burst"}
	peakCalls  = score.Measure{Key: "peakCallsAtWebhook", Label: "Peak calls at the webhook"}
	totalCalls = score.Measure{Key: "callsToWebhook", Label: "Calls to the webhook"}
	// controlP99 times requests that need no webhook. When it is high, so is
	// every other latency, and the cause is the machine.
	controlP99 = score.Measure{Key: "controlP99Milliseconds", Label: "Control, with no webhook, p99", Unit: score.Milliseconds}
)

func newBoard() *score.Board {
	b := &score.Board{Measures: []score.Measure{
		nodeSuccess, nodeP90, nodeP99, loginsFirstTry, loginsInTheEnd, recovery, badPassed, badMedian, badLongest,
		burstFirstTry, burstPeak, peakCalls, totalCalls, controlP99,
	}}
	for _, s := range scenarios() {
		b.Scenarios = append(b.Scenarios, s.Scenario)
	}
	return b
}
