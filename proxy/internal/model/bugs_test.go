package model

import "slices"

func bugs() []bug {
	return slices.Concat(keyBugs(), denialBugs(), operatorBugs(), peerBugs(), lifetimeBugs(), replyBugs())
}

func planted(name string, breaks promise, patches ...patch) bug { return bug{name, breaks, patches} }

// before, after and instead run a statement if the bug is switched on.
func before(file, old, statement string) patch {
	return patch{file, old, "if BUG { " + statement + " }\nOLD"}
}

func after(file, old, statement string) patch {
	return patch{file, old, "OLD\nif BUG { " + statement + " }\n"}
}

func instead(file, old, statement string) patch {
	return patch{file, old, "if BUG { " + statement + " } else { OLD }"}
}

// never and always change a condition.
func never(file, condition string) patch  { return patch{file, condition, "(!BUG && (OLD))"} }
func always(file, condition string) patch { return patch{file, condition, "(BUG || OLD)"} }

const (
	namesFile    = "internal/store/names.go"
	endedFile    = "internal/store/ended.go"
	storeFile    = "internal/store/store.go"
	inquiryFile  = "internal/store/inquiry.go"
	acceptFile   = "internal/store/accept.go"
	persistFile  = "internal/store/persist.go"
	snapshotFile = "internal/store/snapshot.go"
	purgeFile    = "internal/store/purge.go"
	recordFile   = "internal/pipeline/question.go"
	giveFile     = "internal/pipeline/give.go"
	failFile     = "internal/pipeline/fail.go"
	requestFile  = "internal/pipeline/request.go"
	beliefFile   = "internal/belief/belief.go"
	rulesFile    = "match/rules.go"
)

const tombstone = "func (i *Inquiry) tombstone(at time.Time) ledger.Tombstone {"

func keyBugs() []bug {
	leaveOut := func(statement string) patch {
		return after(namesFile, "func (q Question) key(s secret) cache.Key {", statement)
	}
	return []bug{
		planted("the key lacks the path", realAllow, leaveOut(`q.Path = ""`)),
		planted("the key lacks the query", realAllow, leaveOut(`q.Query = ""`)),
		planted("the key lacks Authorization", realAllow, leaveOut(`q.Authorization = ""`)),
		planted("the key lacks the upstream", realAllow, leaveOut(`q.Identity = ""`)),
		planted("the key lacks the verb", realAllow, leaveOut(`q.Body = plantedReplace(q.Body, "\"verb\":\"delete\"", "\"verb\":\"get\"")`)),
	}
}

func denialBugs() []bug {
	const (
		accessDenial = "// No opinion could let a request through too, so it does not outlive a denial."
		remember     = "q.inquiry.Remember(cache.Entry{Answer: answer, Rules: q.rules.ID()}, res.Sent)"
	)
	return []bug{
		planted("a denial leaves the allow", revocation, instead(recordFile, "q.inquiry.Deny(at)", "")),
		planted("a denial of access leaves the allow", revocation, before(recordFile, accessDenial, remember+"; return")),
		planted("an access denial leaves no tombstone", revocation, before(recordFile, accessDenial, "q.inquiry.Drop(); "+remember+"; return")),
		planted("an access denial with an evaluationError ends nothing", revocation, before(recordFile, accessDenial, "if answer.Transient { return }")),
		planted("an older allow replaces a newer denial", revocation, always(inquiryFile, "!i.overtaken(v)")),
		planted("a caller who joins a hung call gets its allow after a denial", revocation, always(giveFile, "!x.inquiry.Ended(v)")),
		planted("a denial spares other audiences", revocation, after(inquiryFile, tombstone, "return ledger.Tombstone{At: at, Names: slices.Clone(i.reviews)}")),
		planted("a denial spares the allow under an earlier URL", revocation,
			after(namesFile, "[]ledger.Name {\n\tif r.Kind == review.TokenReview {", "return ring.names(cache.OfToken, r.Token.Canonical().Reveal(), q.Identity)")),
		planted("a denial waits for the next save", revocation, before(persistFile, "err := f.dir.Append(records)", "return")),
		planted("a full disk leaves a state file that is out of date", revocation, never(persistFile, "err != nil || f.outdated != nil")),
		planted("the canary never bears out a denial", revocation, after(recordFile, "denial.Canary = consult()", "denial.Canary = belief.CanaryFails")),
		planted("errors for one token never refuse it", singledOut, after(recordFile, "refused := q.Witness.Strike(res.Replica, &q.token, belief.Error)", "refused = false")),
		planted("late denials of one token never refuse it", singledOut, after(beliefFile, "refused := strike()", "refused = false")),
		planted("a stale allow gives a group back", groups, before(inquiryFile, `if a != nil && i.store.lostGroup(i.home, a) == "" {`, "if a != nil { entry, ok = i.home.UseStale(a); return }")),

		planted("a denied canary counts as a pass", staysIn, never(beliefFile, "d.Canary == CanaryFails")),
		planted("a slow allow vouches for the webhook", staysIn,
			before(recordFile, "q.Witness.Allowed(res.Replica, &q.token, res.Sent, res.Late)", "res.Late = false")),
		planted("an older call's late denial replaces a newer allow", staysIn,
			never(beliefFile, "d.Late && d.Overtaken"), always(recordFile, "!q.inquiry.History().Sent.After(res.Sent)")),
	}
}

func operatorBugs() []bug {
	const observing = "if x.config.Mode == config.ModeObserve { return config.RefuseRule{}, false }"
	return []bug{
		planted("a purge does nothing", purging, before(purgeFile, "spellings := s.spellings(subject.User)", "return 0, 0, nil")),
		planted("an allow whose call was sent before a purge is kept", purging, always(inquiryFile, "!i.overtaken(v)")),
		planted("a purge leaves the state file", purging,
			before(snapshotFile, "saved := *t", "continue"), instead(purgeFile, "s.save()", "")),
		planted("a purge misses a name in another case", purging, after(purgeFile, "func foldCase(name string) string {", "return name")),
		planted("a purge misses a token in quotes", purging, after(purgeFile, "bare := strings.Trim(sub.Token.Reveal(), wrapping)", "bare = sub.Token.Reveal()")),

		planted("refuse rules are ignored", refusing, after(rulesFile, "func NewRules(list []config.RefuseRule) *Rules {", "list = nil")),
		planted("a user rule is ignored", refusing, after(rulesFile, "rule, ok := r.users[name]", "ok = false")),
		planted("a hash rule misses a respelt JWT", refusing, before(rulesFile, "sum := sha256.Sum256([]byte(spelling.Reveal()))", "spelling = token")),
		planted("observe mode ignores refuse rules", refusing,
			after(giveFile, "refusal() (config.RefuseRule, bool) {", observing), after(giveFile, "refusalOf(answer review.Answer) (config.RefuseRule, bool) {", observing)),
		planted("lifting a rule brings the allow back", refusing, never(endedFile, "m.Sent.Before(lifted)")),

		planted("the state file is lost", staysIn, always(snapshotFile, `s.file.dir == ""`)),
		planted("a rename drops the allows", staysIn,
			never(storeFile, "w.settings.Path == c.Webhooks[name].Path"), instead(inquiryFile, "i.gather(w.cache(i.review.Kind))", "")),
		planted("a rename passes the cap", capped, after("webhook.go", "g, found := p.retired[r.Path]", "found = false")),
		planted("the cap is one too high", capped, after("webhook.go", "limits := r.Limits", "limits.MaxConcurrent.Value++")),
	}
}

func peerBugs() []bug {
	const accept = "asked, answered time.Time) {"
	return []bug{
		planted("a peer's allow is given under staleAfter", asksFirst, never("internal/store/cache/denial.go", "a.Origin == FromPeer")),
		planted("a restored allow is given before news of purges", purging, always(inquiryFile, "entry.Origin == cache.FromProcess")),
		planted("a denial at a peer that holds no allow stays there", revocation,
			after(acceptFile, accept, "piece.Denials = nil"), instead(acceptFile, "s.deny(*t, true)", "")),
		planted("a denial in the second step of a key rotation is missed", revocation,
			after(inquiryFile, tombstone, "return ledger.Tombstone{At: at, Names: i.bearers[:1], Review: i.reviews[:1]}"),
			before(endedFile, "return len(i.store.endings(m, aliases...)) > 0", "aliases = keysOf(i.ring.names(cache.OfUser, user), i.ring.names(cache.OfAnyCase, foldCase(user)))")),
		planted("tombstones last only for the local lifetime", purging,
			instead(storeFile, "s.kept.Forget(math.MaxInt, horizon)", "s.kept.Forget(math.MaxInt, time.Now().Add(-s.profile.Life))")),
		planted("a peer's tombstones are skipped", purging, after(acceptFile, accept, "piece.Tombstones = nil")),
		planted("a peer's allows are skipped", staysIn, after(acceptFile, accept, "piece.Allows = nil")),
		planted("a peer's allow is filed with another reply", realAllow, before(acceptFile, "s.acceptAllow(allow, piece.From, offered, asked)", "allow.Body = piece.Allows[0].Body")),
		planted("a restart forgets tombstones", purging, instead(snapshotFile, "s.restoreTombstone(r.Tombstone, saved, now)", "")),
		planted("a hop makes an allow young", bound, before(acceptFile, "s.acceptAllow(allow, piece.From, offered, asked)", "allow.Age, allow.Left = 0, allow.Age+allow.Left")),
		planted("a recorded message is believed", bound,
			patch{"internal/peers/answer.go", "l.nonce == m.Nonce", "(OLD || BUG && l.address == m.From)"}),
	}
}

func lifetimeBugs() []bug {
	misread := func(statement string) patch {
		return before("internal/store/webhook.go", "c, a := w.Cache, w.Authorization", statement)
	}
	return []bug{
		planted("an allow is fresh too long", asksFirst, misread("w.Cache.AllowTTL += 2 * time.Second")),
		planted("an allow is stale too long", bound, misread("w.Cache.StaleFor += 2 * time.Second")),
		planted("an allow is never stale", staysIn, misread("w.Cache.StaleFor = 0")),
		planted("access is fresh too long", asksFirst, misread("w.Authorization.AllowTTL += 2 * time.Second")),
		planted("access is stale too long", bound, misread("w.Authorization.StaleFor += 2 * time.Second")),
		planted("access is never stale", staysIn, misread("w.Authorization.StaleFor = 0")),
		planted("a caller who joins a call gets its allow past the bound", bound, never(giveFile, "ranOut && v.Sent.Before(x.arrived)")),
		planted("a verdict with an evaluationError is kept", asksFirst, before("review/reply.go", "if used.Denied {", "answer.Transient = false")),
		planted("the deadline is a little late", deadline, after("internal/pipeline/terms.go", "most = deadline.Value", "most += 10 * time.Millisecond")),
	}
}

func replyBugs() []bug {
	const (
		choose = "switch choice := x.onFailure(); {"
		ask    = "res, err := x.Caller.Ask(ctx, c, x.wait(false), body.Release)"
		held   = "x.held = res.Held"
		memo   = "struct{ *Parts; string }{x.Parts, string(c.Body)}"
	)
	return []bug{
		planted("a failure becomes a denial", realDenial, before(failFile, choose, "if x.review.Kind == review.TokenReview { res.Reply = x.review.Refusal() }")),
		planted("a failure invites a retry", realDenial, before(failFile, choose, `if x.review.Kind == review.TokenReview { x.w.Header().Set("Retry-After", "1") }`)),
		planted("a failure admits the object", realAllow,
			before(failFile, choose, `if x.review.Admits() { res.Reply = review.Reply{Status: 200, Body: []byte("{\"response\":{\"allowed\":true}}")}; return res }`)),
		planted("a full queue is left to failurePolicy", realDenial, before(failFile, choose, "ours = false")),
		planted("access fails open", realDenial, before(failFile, "return x.config.Authorization.OnFailure", "return config.OnFailureError")),
		planted("access fails closed unasked", realDenial, before(failFile, "return x.config.Authorization.OnFailure", "return config.OnFailureDeny")),
		planted("admission fails open", realDenial, before(failFile, "return x.config.Admission.OnFailure", "return config.OnFailureError")),
		planted("no opinion becomes a denial", unchanged, after("review/reply.go", "used := wire.Status", "used.Denied = !used.Allowed")),
		planted("a denial echoes its token", secrecy, after("review/reply.go", "filler := redacted", "filler = r.Token.Reveal()")),
		planted("a cached denial holds part of its token", secrecy, after("review/echo.go", "func (a Answer) WithoutReason() Answer {", "return a")),
		planted("a failed admission review is repeated", once, before(requestFile, held, "if err != nil { res, err = x.Caller.Ask(ctx, c, x.wait(false), func() {}) }")),
		planted("an admission verdict is cached", once,
			before(requestFile, ask, "if kept, ok := plantedMemory.Load("+memo+"); ok { return kept.(response), nil }; c.Body = []byte(string(c.Body))"),
			before(requestFile, held, `kept := response{Reply: res.Answer.Reply}; kept.Body = []byte(string(kept.Body)); if err == nil { plantedMemory.Store(`+memo+`, kept) }`)),
		planted("an admission review is encoded anew", unchanged, before(requestFile, ask, `c.Body = plantedReplace(c.Body, ", ", ",")`)),
		planted("an admission reply is encoded anew", unchanged, before(requestFile, held, `res.Answer.Body = plantedReplace(res.Answer.Body, ", ", ",")`)),
	}
}
