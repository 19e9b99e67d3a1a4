package core_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/tandem-mq/tandem/core"
)

func TestEachKindHasItsStatus(t *testing.T) {
	for code, kinds := range map[int][]core.Kind{
		400: {"invalid"},
		401: {"unauthorized"},
		403: {"forbidden"},
		404: {"not_found"},
		409: {"conflict", "stale_receipt", "stale_commit"},
		413: {"too_large"},
		416: {"offset_out_of_range"},
		422: {"unroutable", "transform_failed"},
		429: {"queue_full", "busy"},
		500: {"internal", "damaged"}, 503: {"unavailable"}, 504: {"outcome_unknown"}, 507: {"disk_full"},
	} {
		for _, kind := range kinds {
			if kind.Code() != code {
				t.Errorf("%s is %d, want %d", kind, kind.Code(), code)
			}
		}
	}
}

func TestAnErrorSurvivesItsJSON(t *testing.T) {
	plain := core.Errorf(core.OffsetOutOfRange, "a \"b\"\n")
	text, err := json.Marshal(plain.With("latest", int64(1<<53+1)).In("from"))
	want := `{"code":416,"kind":"offset_out_of_range","description":"from: a \"b\"\n","latest":9007199254740993}`
	if string(text) != want || err != nil {
		t.Fatalf("got %s, %v", text, err)
	}
	var got core.Error
	var latest int64
	err = json.Unmarshal(text, &got)
	hasLatest := got.Detail("latest", &latest)
	if err != nil || !errors.Is(&got, core.OffsetOutOfRange) || !hasLatest || latest != 1<<53+1 {
		t.Errorf("got %+v, %d, %v", got, latest, err)
	}
	if plain.Detail("latest", &latest) {
		t.Error("With changed the original")
	}
}

func TestAsErrorFindsAWrappedKind(t *testing.T) {
	known, foreign := fmt.Errorf("while busy: %w", core.Errorf(core.Busy, "wait")), errors.New("other")
	if core.AsError(known).Kind != core.Busy || core.AsError(foreign).Kind != core.Internal {
		t.Errorf("got %s and %s", core.AsError(known).Kind, core.AsError(foreign).Kind)
	}
}

func TestShortenCutsBetweenCharacters(t *testing.T) {
	for most, want := range []string{"", "a", "a", "aé", "aé"} {
		if got := core.Shorten("aé", most); got != want {
			t.Errorf("at %d bytes: %q", most, got)
		}
	}
}
