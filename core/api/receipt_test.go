package api_test

import (
	"errors"
	"net/url"
	"regexp"
	"testing"

	"pgregory.net/rapid"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

func TestAReceiptSurvivesItsTextAndFitsASubject(t *testing.T) {
	word := regexp.MustCompile(`^[\w-]+$`)
	rapid.Check(t, func(t *rapid.T) {
		want := api.Receipt{
			Queue:    rapid.Uint64().Draw(t, "queue"),
			Seq:      rapid.Int64Min(0).Draw(t, "seq"),
			Delivery: rapid.Uint32().Draw(t, "delivery"),
		}
		text, _ := want.MarshalText()
		var got api.Receipt
		if err := got.UnmarshalText(text); err != nil || got != want || !word.Match(text) {
			t.Fatalf("%s came back as %#v, %v", text, got, err)
		}
	})
}

func TestAMistypedReceiptIsNotANeighbours(t *testing.T) {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	for _, seq := range []int64{1, 127, 128, 1 << 20} {
		want := api.Receipt{Queue: 3, Seq: seq, Delivery: 1}
		text := want.String()
		for at := range len(text) {
			slips := []string{text[:at], text[:at] + text[at+1:]}
			for _, letter := range alphabet {
				slips = append(slips, text[:at]+string(letter)+text[at+1:])
			}
			for _, typo := range slips {
				var got api.Receipt
				if err := got.UnmarshalText([]byte(typo)); !errors.Is(err, core.Invalid) && got != want {
					t.Errorf("%s, a typo for %s, is %#v", typo, text, got)
				}
			}
		}
	}
}

func FuzzReceipt(f *testing.F) {
	for _, seed := range []string{
		"", "r", "r\n\n", api.Receipt{Queue: 1, Seq: 2, Delivery: 3}.String(),
		api.Receipt{Queue: 1<<64 - 1, Seq: 1<<63 - 1, Delivery: 1<<32 - 1}.String(),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		var first, second api.Receipt
		if first.UnmarshalText(text) != nil {
			return
		}
		if err := second.UnmarshalText([]byte(first.String())); err != nil || first != second || first.Seq < 0 {
			t.Fatalf("%q is %#v, then %#v, %v", text, first, second, err)
		}
	})
}

// FuzzReceipt seldom guesses the check, so this one starts from the numbers.
func FuzzReceiptRoundTrip(f *testing.F) {
	f.Add(uint64(1), int64(2), uint32(3))
	f.Add(uint64(1<<64-1), int64(1<<63-1), uint32(1<<32-1))
	f.Add(uint64(0), int64(-1), uint32(0))
	f.Fuzz(func(t *testing.T, queue uint64, seq int64, delivery uint32) {
		want := api.Receipt{Queue: queue, Seq: seq, Delivery: delivery}
		var got api.Receipt
		text := want.String()
		err := got.UnmarshalText([]byte(text))
		accepted := err == nil
		if accepted != (seq >= 0) || accepted && got != want || url.QueryEscape(text) != text {
			t.Fatalf("%#v is %q, then %#v, %v", want, text, got, err)
		}
	})
}
