// Package breaker decides whether a call may go to a webhook now, and to which of its
// replicas. It knows nothing of HTTP. The rules are a state machine that is given events
// and the time; a [Gate] adds the lock and the clock.
//
// A dozen calls that hang take down a webhook with a dozen workers, and that same limit
// makes useless one that serves a thousand. So the gate starts careful, and moves on
// evidence. A call is overtaken once a later one at its replica has been answered, slow
// once it has taken far longer than usual, and late once its review would have failed.
//
// Each rule is followed by what the worlds lose without it.
//
// # Limit: how many calls may be out at a replica?
//
//	overtake   An overtaken call blocks nobody, and stops counting.    A third of calls hang: 38 points.
//	brisk      While reviews wait, an answer as fast as in quiet       Bursts and slow spells: 2.4 points.
//	           times adds a slot. So the limit can double each round.
//	deep       So does an answer that passed many others.              The same: 0.3 points.
//	shrink     Any other takes half a slot back: down to Start, or     Overload: 7 points.
//	           to Least if answers are late and come one by one.
//	lapse      With nobody waiting, unused slots go.                   Outages: twice the peak.
//	look       If nothing has moved for a while, one more call goes.   Outages: 1.7 points.
//	throttle   A 429 takes a slot, and spaces calls out.               Quotas: a quarter more calls.
//	hang-up    Late calls that nobody wants make way near the ceiling. Many hangs: 25 points.
//
// # Queue: whose turn is it? By flow, then by source in turn, then oldest first.
//
//	junk       Doubtful calls stay within a fixed share.               Junk: 1.2 points.
//	flood      While most strangers' calls hang, they wait no longer   Look-alike junk waits 10 s, not 3 s.
//	           than junk does.
//	crowd      Once that has delayed an allow, they get junk's share.  Known users wait 3 s beside it.
//	overdue    In a queue too long to serve, the oldest go last.       Overload: 4 points, and twice the recovery.
//	shed       Those whose turn cannot come fail at once.              Overload: 0.8 points.
//
// # Circuit: is it worth asking?
//
//	circuit    It opens when several sources' calls are late and       Known users wait 2 s in an outage.
//	           nothing is answered. Probes go at a steady pace.
//	await      A review with no fallback waits for the next probe.     Outages: 2.3 points.
//	patience   A login waits while others are allowed, and longer      Slow webhooks: 10 points.
//	           if allows are usually slow.
//	retry      Each answer earns two repeats, from one budget.         Errors: 1.8 points.
//	hedge      One may go beside a slow call, if nobody is waiting     Hangs: 1.4 points.
//	           and few other repeats are out.
//	leave-out  A replica that fails while another works gets trials.   A sick replica: 2 points.
//
// Other rules keep a promise, and have tests instead: the ceiling, a semaphore that no
// call passes; slots kept for higher flows, and a turn owed to lower ones; and a quarter
// of the slots left by any one source or path.
//
// To add a rule, name it here and in test/worlds/rules.go, guard it with has, and see
// what `make worlds ARGS='-without NAME'` loses. If nothing, delete it.
package breaker
