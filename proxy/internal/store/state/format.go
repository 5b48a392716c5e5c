// Package state keeps allows on disk across a restart. The file holds no token,
// but it holds identities and the HMAC keys, and whoever can write it can forge
// an allow.
//
// A file in format 2 is the line "breakwater-state 2", then one Record on each line.
// A snapshot comes first, and ends with the SHA-256 of its lines. What must not wait
// for the next snapshot is appended, so a denial costs one short write.
package state

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"iter"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
)

const (
	magic  = "breakwater-state"
	header = magic + " 2\n"
)

var errCorrupt = errors.New("it is corrupt or cut short")

// Record has one field set. Start comes first. An allow belongs to the Webhook before
// it, and has outlived every Tombstone before it.
type Record struct {
	Start     *Start            `json:"start,omitzero"`
	Secret    *cache.Secret     `json:"secret,omitzero"`
	Refusal   *Refusal          `json:"refusal,omitzero"`
	Tombstone *ledger.Tombstone `json:"tombstone,omitzero"`
	Webhook   *Webhook          `json:"webhook,omitzero"`
	Token     *cache.Record     `json:"token,omitzero"`
	Access    *cache.Record     `json:"access,omitzero"`
	// Checksum ends the snapshot. Decode does not pass it on.
	Checksum string `json:"checksum,omitzero"`
}

// Start opens a snapshot.
type Start struct {
	// Secret is this instance's own.
	Secret cache.Secret `json:"secret"`
	Saved  time.Time    `json:"saved"`
	// LongestSeconds is the longest life of an allow that was ever known, here or at a peer.
	LongestSeconds int64 `json:"longestSeconds"`
}

// Webhook opens one webhook's allows.
type Webhook struct {
	Name string `json:"name"`
	// Path is empty in format 1.
	Path string `json:"path"`
	// Canary stands for the canary that has passed, or is zero.
	Canary cache.Key `json:"canary"`
}

// Rule is a refuse rule of the webhook at Path.
type Rule struct {
	Path string `json:"path"`
	config.RefuseRule
}

// Refusal is replaced by a later record of the same rule.
type Refusal struct {
	Rule
	// Lifted is zero while the rule is in force.
	Lifted time.Time `json:"lifted,omitzero"`
}

func encode(out io.Writer, records iter.Seq[Record]) error {
	lines := jsontext.NewEncoder(out, jsontext.AllowInvalidUTF8(true))
	for r := range records {
		if err := json.MarshalEncode(lines, &r); err != nil {
			return err
		}
	}
	return nil
}

// Decode hands each record to visit, one at a time, since a file can be as large as
// the caches. After an error, none of them may be trusted.
func Decode(file io.Reader, visit func(Record)) error {
	in := bufio.NewReaderSize(file, 64<<10)
	first, _ := in.ReadSlice('\n') // what is missing fails to scan
	var (
		version  int
		checksum string
	)
	_, _ = fmt.Sscanf(string(first[:min(len(first), 128)]), magic+" %d %s", &version, &checksum)
	switch {
	case string(first) == header:
		return decodeLines(in, visit)
	case version == 1 && string(first) == magic+" 1 "+checksum+"\n":
		return decodeFormat1(in, checksum, visit)
	case version > 2:
		return fmt.Errorf("it is in format %d, and this release reads formats 1 and 2", version)
	default:
		return errCorrupt
	}
}

func decodeLines(in *bufio.Reader, visit func(Record)) error {
	sum, sealed := sha256.New(), false
	for n := 0; ; n++ {
		line, err := in.ReadBytes('\n')
		if sealed && len(line) == 0 && errors.Is(err, io.EOF) {
			return nil
		}
		// A torn last line was a denial, so the file is known to be out of date.
		var r Record
		if err != nil || json.Unmarshal(line, &r, json.RejectUnknownMembers(true)) != nil || (n == 0) != (r.Start != nil) || !r.valid(sealed) {
			return errCorrupt
		}
		switch r.Checksum {
		case "":
			sum.Write(line)
			visit(r)
		case fmt.Sprintf("%x", sum.Sum(nil)):
			sealed = true
		default:
			return errCorrupt
		}
	}
}

// valid lets no allow follow the checksum, which would not cover it.
func (r Record) valid(sealed bool) bool {
	for _, allow := range [...]*cache.Record{r.Token, r.Access} {
		if allow != nil && (sealed || !allow.HasStatusOfAllow()) {
			return false
		}
	}
	return true
}
