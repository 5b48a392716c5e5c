package userfile

import (
	"errors"
	"strings"
	"testing"
)

func TestEveryMarkGivesTheSameText(t *testing.T) {
	for name, saved := range map[string]string{
		"none": "é\n", "UTF-8": "\xef\xbb\xbfé\n", "UTF-16LE": "\xff\xfe\xe9\x00\n\x00", "UTF-16BE": "\xfe\xff\x00\xe9\x00\n",
	} {
		if text, err := ReadFrom(strings.NewReader(saved), name, Secret); err != nil || string(text) != "é\n" {
			t.Errorf("%s: got %q, %v", name, text, err)
		}
	}
}

func TestTheLimitHoldsExactly(t *testing.T) {
	if text, err := ReadFrom(strings.NewReader(strings.Repeat("x", 1<<20)), "full", Secret); err != nil || len(text) != 1<<20 {
		t.Errorf("at the limit: got %d bytes, %v", len(text), err)
	}
	_, err := Read("/dev/zero", Secret)
	if !errors.Is(err, ErrTooLarge) || !strings.Contains(err.Error(), "/dev/zero is larger than 1 MiB") {
		t.Errorf("past the limit: got %v", err)
	}
}
