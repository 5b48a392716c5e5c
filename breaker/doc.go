// Package breaker decides whether a call may go to a webhook now, and to which of its
// replicas. It knows nothing of HTTP. The rules are a state machine that is given events
// and the time; a [Gate] adds the lock and the clock.
//
// A dozen calls that hang take down a webhook with a dozen workers, and that same limit
// makes useless one that serves a thousand. So the gate starts careful, and moves on
// evidence. A call is overtaken once a later one at its replica has been answered, slow
// once it has taken far longer than usual, and late once its review would have failed.
//
// Each rule is followed by what is lost without it, mostly in percentage points of good
// reviews served. `make worlds ARGS='-without each'` gives that for each fault, and with
// -named for the worlds in brackets.
//
// # Limit: how many calls may be out at a replica?
//
//	overtake   An overtaken call blocks nobody, and stops counting.    [hang-33] 74 points.
//	brisk      While reviews wait, an answer as fast as in quiet       Slow webhooks: 16 points. Bursts: 5.
//	           times adds a slot. So the limit can double each round.
//	shrink     Any other takes half a slot back: down to Start, or     Overload: 11 points.
//	           to Least if answers are late and come one by one.
//	lapse      With nobody waiting, unused slots go.                   One worker: 7 points, and 4 times the peak.
//	look       If nothing has moved for a while, one more call goes.   Outages: recovery takes a third longer.
//	throttle   A 429 takes a slot, and spaces calls out.               Quotas: 2.7 points, or twice the calls.
//	hang-up    Late calls that nobody wants make way near the ceiling. [hang-33] 38 points.
//
// # Queue: whose turn is it? By flow, then by source in turn, then oldest first.
//
//	junk       Doubtful calls stay within a fixed share.               Junk that repeats: 1.3 points.
//	flood      While most strangers' calls hang, they wait no longer   [incident-junk] Junk waits 10 s, not 3 s.
//	           than junk does.
//	crowd      Once that has delayed an allow, they get junk's share.  [incident-junk] Known users wait 3 s.
//	overdue    In a queue too long to serve, the oldest go last.       Overload: 8 points.
//	shed       Those whose turn cannot come fail at once.              One worker: 0.8 points.
//
// # Circuit: is it worth asking?
//
//	circuit    It opens when several sources' calls are late and       [incident-outage] Known users wait 2 s.
//	           nothing is answered. Probes go at a steady pace.
//	await      A review with no fallback waits for the next probe.     Outages: 3.5 points.
//	patience   A login waits while others are allowed, and longer      Slow webhooks: 20 points.
//	           if allows are usually slow.
//	retry      Each answer earns two repeats, from one budget.         Quotas: 4.4 points.
//	hedge      One may go beside a slow call, if nobody is waiting     Hangs: 2 points.
//	           and few other repeats are out.
//	leave-out  A replica that fails while another works gets trials.   A sick replica: 3 points.
//
// Other rules keep a promise, and have tests instead: the ceiling, a semaphore that no
// call passes; slots kept for higher flows, and a turn owed to lower ones; and a quarter
// of the slots left by any one source or path.
//
// To add a rule, name it here and in test/worlds/rules.go, guard it with has, and test it
// with onFakeTime. If it waits for a time, compare with now where it applies: the gate's
// timer stops when nothing is out. Then see what `make worlds ARGS='-without NAME'` loses.
// Half a point, or half a second, can be chance. If it loses no more, delete the rule.
package breaker
