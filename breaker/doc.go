// Package breaker decides whether a call may go to a webhook now, and to which of
// its replicas. It knows nothing of HTTP or of what a call carries.
//
// # The problem
//
// A webhook with a dozen synchronous workers is taken down by a dozen calls that
// stall, so calls must be limited. A webhook that serves a thousand at once is made
// useless by that same limit. From outside the two look alike until they are under
// load, and most faults are partial: one call in a hundred hangs, one user's reviews
// fail, one replica is sick. A [Gate] therefore starts careful, and changes its mind
// only on evidence from the webhook.
//
// # Words
//
// A call holds a slot until the webhook answers, even after its caller has left.
// It belongs to a lane, which is a class (a kind of review, and for admission its
// path) and a flow (the rank of its token). Its source is the token or the user
// behind it. A call is stalled once it has taken four times as long as its lane's
// calls do when the webhook is quiet, and late once it has passed the deadline. An
// answer that comes before its call stalls is prompt.
//
// # Room
//
// Each replica has a working limit between MaxConcurrent and GrowTo. GrowTo is a
// semaphore, and nothing passes it.
//
//   - While calls wait, each answer that is about as fast as in quiet times adds a
//     slot. One that is twice as slow shows a queue at the webhook, and takes a slot
//     back. Slots that go unused lapse.
//   - A prompt answer to a call that was sent after a stalled one proves that the
//     stalled one blocks nobody, so it stops counting against the working limit. A
//     stall with no such proof takes back half of what was learnt.
//   - When stalled calls leave a lane no room, it may still send one call at a time
//     above the limit, every second or two, to find out whether they block anyone.
//   - A lane earns all this only while most of its calls are prompt and are not
//     denials of tokens. Any other lane, and Doubtful always, stays within its share
//     of MaxConcurrent.
//   - Calls that hang for good would in time fill GrowTo itself. With MayHangUp, once
//     those that block nobody hold three quarters of it, each prompt answer ends the oldest.
//
// The lower flows leave slots free for the higher: a tenth of MaxConcurrent for each
// rank above them, or a single slot while every call that is out is from a lane that earns. A freed slot goes to
// the highest flow that waits, but one that has been passed over four times is owed a turn.
//
// For example, 1,000 logins arrive at once at a webhook that takes 100 ms. Six start,
// and each answer both frees a slot and adds one, so that the limit doubles every
// 100 ms. Were there only 13 workers, latency would double at about 26 calls, and the
// limit would stop there.
//
// # Blame
//
// Within a lane, sources take turns. A source or a path leaves a quarter
// of the slots to others, if there are any. One whose calls have stalled
// may add to them only at the pace of a probe. A source that fails three times in a
// row while others are answered is demoted: such sources share half of MaxConcurrent
// and half of the retry budget, but are never blocked.
//
// Each lane has a circuit, which is a gobreaker. It opens after Failures failures in
// a row, each from another source. A late call is no failure if the lane has had an
// answer to a call sent after it, nor, with ForgiveErrors, is an error that came
// back fast. After OpenFor one probe goes through. It fails as soon as it stalls,
// but its answer closes the circuit all the same, as does a late allow: slow is
// not down.
//
// When every call of a class stalls, each probe holds a slot long after it has
// failed. Their circuits then stay half-open and share one pace, slow enough to leave the webhook a free
// worker for the moment at which it recovers. The first answer closes all their circuits.
//
// # Retries
//
// Each answer adds one retry to a small budget, and each retry takes one. In an
// outage the budget is soon empty, and the load is not multiplied.
//
// A hedge is a retry that is sent while the first call is still out. It goes to another
// replica or connection. Where there is none, it is sent only if over a fifth of the
// calls stall and block nobody, and only for as long as such hedges are answered.
//
// # Replicas
//
// A call goes to the least busy replica that has room. One that keeps stalling or failing
// while another answers is left out, as is one that denies a token which another
// allows. It gets one call every OpenFor or so, and after an answer it is eased
// back in, a slot for each further answer. The last replica is never left out.
package breaker
