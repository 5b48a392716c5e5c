package state

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

// Encode writes a file. The header goes in last, once the checksum is known.
func Encode(file io.WriterAt, snap Snapshot) error {
	sum := sha256.New()
	header := func() []byte { return fmt.Appendf(nil, "%s %d %x\n", magic, version, sum.Sum(nil)) }
	out := bufio.NewWriterSize(io.MultiWriter(sum, io.NewOffsetWriter(file, int64(len(header())))), 64<<10)
	e := &encoder{out: out, json: json.NewEncoder(out)}
	e.snapshot(snap)
	if e.err != nil {
		return e.err
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err := file.WriteAt(header(), 0)
	return err
}

// encoder keeps its first error.
type encoder struct {
	out  *bufio.Writer
	json *json.Encoder
	err  error
}

func (e *encoder) text(text string) { _, _ = e.out.WriteString(text) } // Flush reports it

func put[T any](e *encoder, before string, value T) {
	if e.text(before); e.err == nil {
		e.err = e.json.Encode(value)
	}
}

func putList[T, Wire any](e *encoder, before string, list []T, toWire func(*T) Wire) {
	e.text(before + "[")
	separator := ""
	for i := range list {
		put(e, separator, toWire(&list[i]))
		separator = ","
	}
	e.text("]")
}

func (e *encoder) snapshot(snap Snapshot) {
	own := snap.Secret.ID()
	record := func(r *cache.Record) wireRecord {
		wire := wireRecord{
			Key: r.Key[:], Token: r.Owner.Token[:], User: r.Owner.User[:], Status: r.Status, Body: string(r.Body),
			Sent: r.Sent.UTC(), StaleUntil: r.StaleUntil.UTC(), Expiry: r.Expiry.UTC(), NoExpiry: r.Expiry.IsZero(), FromPeer: r.FromPeer,
		}
		if r.Owner.Under != own {
			wire.Under = r.Owner.Under
		}
		return wire
	}
	put(e, `{"secret":`, snap.Secret[:])
	put(e, `,"saved":`, snap.Saved.UTC())
	putList(e, `,"secrets":`, snap.Secrets, func(s *cache.Secret) []byte { return s[:] })
	putList(e, `,"tombstones":`, snap.Tombstones, tombstoneToWire)
	e.text(`,"webhooks":{`)
	separator := ""
	for _, name := range slices.Sorted(maps.Keys(snap.Webhooks)) {
		hook := snap.Webhooks[name]
		put(e, separator, name)
		put(e, `:{"canary":`, hook.Canary[:])
		putList(e, `,"tokens":`, hook.Tokens, record)
		putList(e, `,"access":`, hook.Access, record)
		e.text("}")
		separator = ","
	}
	e.text("}}")
}

func tombstoneToWire(t *cache.Tombstone) wireTombstone {
	wire := wireTombstone{ID: t.ID, At: t.At.UTC(), Purge: t.Purge}
	for _, name := range t.Names {
		wire.Names = append(wire.Names, wireName{name.Under, name.Key[:]})
	}
	return wire
}
