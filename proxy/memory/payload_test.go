package memory

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestReadReturnsTheBodyOrRefusesIt(t *testing.T) {
	const limit = 3 * SmallBody
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{1, 2 << 10, SmallBody, limit, 2 * limit}).Draw(t, "near") + rapid.IntRange(-1, 2).Draw(t, "offset")
		body := bytes.Repeat([]byte("0123456"), size)[:size]
		var reader io.Reader = bytes.NewReader(body)
		if rapid.Bool().Draw(t, "in pieces") {
			reader = iotest.HalfReader(iotest.DataErrReader(reader))
		}
		b := NewBudget(MaxBytes)
		got, err := b.Read(reader, rapid.SampledFrom([]int64{-1, int64(size)}).Draw(t, "declared"), limit)
		switch {
		case size > limit && (!errors.Is(err, ErrTooLarge) || !bytes.HasPrefix(body, got.Data)):
			t.Fatalf("an oversize body gave %v", err)
		case size <= limit && (err != nil || !bytes.Equal(got.Data, body)):
			t.Fatalf("read %d of %d bytes: %v", len(got.Data), size, err)
		case err == nil && size > SmallBody+1 && b.Used() < int64(size-1):
			t.Fatalf("%d bytes cost %d", size, b.Used())
		}
		got.Release()
		if got.Release(); b.Used() != 0 {
			t.Fatalf("%d bytes are still on the budget", b.Used())
		}
	})
}
