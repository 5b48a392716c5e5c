package worlds

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"time"
)

// Group names the clients whose reviews are judged together.
type Group string

const (
	// Users do nothing wrong, and each brings a review that no cache has seen.
	Users Group = "users"
	// Regulars come back with tokens that were allowed before.
	Regulars Group = "known users"
	// Culprits send what the webhook cannot answer, or too much.
	Culprits Group = "culprits"
)

// Stream is clients who arrive whether or not earlier ones have an answer.
type Stream struct {
	Group    Group
	From, To time.Duration
	// Rate is a second's arrivals. Count, in its place, is all of them.
	Rate  float64
	Count int
	// Random spaces the arrivals at random, not evenly.
	Random bool
	// Pool is how many distinct reviews there are, which then repeat. Zero makes each new.
	Pool int
	// Bad reviews are those that a healthy webhook denies.
	Bad  bool
	Look Look
	// User sends them all. By default a hundred users take turns.
	User string
	// Paths spreads admission reviews over that many paths of the stream's own.
	Paths int
	// Tries is how often a client asks until it is let in, with Pause in between.
	Tries int
	Pause time.Duration
}

// Look is what a stream's tokens look like.
type Look int

// Logins share a prefix, junk has another, and a service account's token is a JWT.
const (
	Login Look = iota
	Junk
	ServiceAccount
)

// Review is one question for the webhook.
type Review struct {
	// Name must reach the webhook, in the token or as the object's name.
	Name              string
	Token, User, Path string
	Stream            *Stream

	id reviewID
}

type reviewID struct{ stream, number int }

var reviewName = regexp.MustCompile(`zq(\d\d)(\d{7})`)

// findReview tells which review a call's body is about.
func findReview(body []byte) (id reviewID, found bool) {
	match := reviewName.FindSubmatch(body)
	if match == nil {
		return id, false
	}
	id.stream, _ = strconv.Atoi(string(match[1]))
	id.number, _ = strconv.Atoi(string(match[2]))
	return id, true
}

func (w World) review(id reviewID) Review {
	s := &w.Streams[id.stream]
	r := Review{id: id, Stream: s, Name: fmt.Sprintf("zq%02d%07d", id.stream, id.number), User: s.User, Path: "/"}
	if r.User == "" {
		r.User = "user-" + strconv.Itoa(id.number%100)
	}
	if s.Paths > 0 {
		r.Path = fmt.Sprintf("/policy-%d-%d", id.stream, id.number%s.Paths)
	}
	switch s.Look {
	case Login:
		r.Token = "login-" + r.Name
	case Junk:
		r.Token = "other~" + r.Name
	case ServiceAccount:
		encode := base64.RawURLEncoding.EncodeToString
		claims := fmt.Appendf(nil, `{"sub":"system:serviceaccount:default:app-%d","kubernetes.io":{"namespace":"default"}}`, id.number)
		r.Token = encode([]byte(`{"alg":"RS256"}`)) + "." + encode(claims) + ".A" + r.Name
	}
	return r
}

// Paths lists the paths that the world's reviews go to.
func (w World) Paths() (paths []string) {
	for i, s := range w.Streams {
		for number := range max(1, s.Paths) {
			paths = append(paths, w.review(reviewID{i, number}).Path)
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

type arrival struct {
	at time.Duration
	id reviewID
}

func (w World) arrivals() (all []arrival) {
	for i, s := range w.Streams {
		for number, at := range s.moments(rand.New(rand.NewPCG(w.Seed, uint64(i)))) {
			if s.Pool > 0 {
				number %= s.Pool
			}
			all = append(all, arrival{at, reviewID{i, number}})
		}
	}
	slices.SortStableFunc(all, func(a, b arrival) int { return cmp.Compare(a.at, b.at) })
	return all
}

func (s Stream) moments(dice *rand.Rand) []time.Duration {
	span := max(0, s.To-s.From)
	all := make([]time.Duration, cmp.Or(s.Count, int(math.Round(s.Rate*span.Seconds()))))
	for i := range all {
		switch {
		case !s.Random:
			all[i] = s.From + span*time.Duration(i)/time.Duration(len(all))
		case s.Pool == 0:
			all[i] = s.From + times(span, dice.Float64())
		case i < s.Pool:
			all[i] = s.From + seconds(dice.Float64()*float64(s.Pool)/s.Rate)
		default: // Each of a pool keeps its own steady beat.
			all[i] = all[i-s.Pool] + seconds(float64(s.Pool)/s.Rate)
		}
	}
	return all
}
