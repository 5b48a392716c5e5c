package memory

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestFillReturnsTheBodyOrRefusesIt(t *testing.T) {
	const limit = 3 * HeadSize
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.SampledFrom([]int{1, 2 << 10, HeadSize, limit, 2 * limit}).Draw(t, "near") + rapid.IntRange(-1, 2).Draw(t, "offset")
		body := bytes.Repeat([]byte("0123456"), size)[:size]
		var reader io.Reader = bytes.NewReader(body)
		if rapid.Bool().Draw(t, "in pieces") {
			reader = iotest.HalfReader(iotest.DataErrReader(reader))
		}
		declared := rapid.SampledFrom([]int64{-1, int64(size)}).Draw(t, "declared")
		var got Payload
		if rapid.Bool().Draw(t, "head first") {
			if err := got.Fill(reader, declared, HeadSize); (err == nil) != (size <= HeadSize) {
				t.Fatalf("the head of %d bytes: %v", size, err)
			}
		}
		b := NewPool(Default).Budgets().Bodies
		got.Claim = b.Claim()
		err := got.Fill(reader, declared, limit)
		switch {
		case size > limit && (!errors.Is(err, ErrTooLarge) || !bytes.HasPrefix(body, got.Data)):
			t.Fatalf("an oversize body gave %v", err)
		case size <= limit && (err != nil || !bytes.Equal(got.Data, body)):
			t.Fatalf("read %d of %d bytes: %v", len(got.Data), size, err)
		case err == nil && size > HeadSize+1 && b.Used() < int64(size-1):
			t.Fatalf("%d bytes cost %d", size, b.Used())
		}
		got.Release()
		got.Release()
		if b.Used() != 0 {
			t.Fatalf("%d bytes are still on the budget", b.Used())
		}
	})
}
