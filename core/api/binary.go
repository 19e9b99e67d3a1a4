package api

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/tandem-mq/tandem/core"
)

// BinaryType is the Content-Type and Accept value of the binary form.
const BinaryType = "application/vnd.tandem.batch"

// BackupType is the content type of a backup.
const BackupType = "application/vnd.tandem.backup"

// Each body of the binary form opens with four bytes that name what follows and its version.
const (
	// BatchMagic is followed by records.
	BatchMagic       = "TDB1"
	resultsMagic     = "TDR1"
	messagesMagic    = "TDM1"
	transactionMagic = "TDT1"
)

var errMalformed = errors.New("the answer is not in Tandem's binary form; check that the address is a Tandem server's")

// ParseBinaryBatch checks the body of a batch request in the binary form.
func ParseBinaryBatch(body []byte, limits *core.Limits) (core.Batch, error) {
	records, ok := bytes.CutPrefix(body, []byte(BatchMagic))
	if !ok {
		return core.Batch{}, core.Errorf(core.Invalid,
			"a body of type %s starts with %q; send JSON under another Content-Type", BinaryType, BatchMagic)
	}
	return core.ParseBatch(records, limits)
}

// HasBinaryForm reports whether [AppendBinary] takes the answer.
func HasBinaryForm(answer any) bool {
	switch answer.(type) {
	case *Results, *Transaction, Carrier:
		return true
	}
	return false
}

// AppendBinary appends the binary form of *Results, *Transaction or a [Carrier].
func AppendBinary(dst []byte, answer any) ([]byte, error) {
	if results, ok := answer.(*Results); ok {
		return results.AppendRuns(append(dst, resultsMagic...)), nil
	}
	if t, ok := answer.(*Transaction); ok {
		// The results follow in binary, so the JSON goes without them.
		bare := *t
		bare.Results = []OpResult{}
		rest, err := marshal(&bare)
		dst = append(dst, transactionMagic...)
		dst = core.AppendSized(dst, rest)
		return AppendOpResults(dst, t.Results), err
	}

	rest, err := marshal(answer)
	if err != nil {
		return dst, err
	}
	dst = append(dst, messagesMagic...)
	dst = core.AppendSized(dst, rest)

	// An empty source stands for the one of the run before.
	source := ""
	for _, run := range answer.(Carrier).Carried().Runs {
		if run.Source == source {
			dst = core.AppendSized(dst, "")
		} else {
			dst = core.AppendSized(dst, run.Source)
			source = run.Source
		}
		dst = core.AppendUvarints(dst, uint64(run.Mode), uint64(run.Partition), uint64(run.First), uint64(run.Count),
			uint64(run.Time), uint64(run.Attempt), run.Queue, uint64(run.Delivery))
		dst = core.AppendSized(dst, run.Notes)
		dst = core.AppendSized(dst, run.Records)
	}
	return dst, nil
}

// DecodeBinary reads what AppendBinary wrote. Messages share data's memory.
func DecodeBinary(data []byte, answer any) error {
	switch answer := answer.(type) {
	case *Results:
		return decodeResults(data, answer)
	case *Transaction:
		return decodeTransaction(data, answer)
	case Carrier:
		return decodeMessages(data, answer)
	}
	return errMalformed
}

func decodeResults(data []byte, results *Results) error {
	runs, found := bytes.CutPrefix(data, []byte(resultsMagic))
	if !found || !results.DecodeRuns(runs) {
		return errMalformed
	}
	return nil
}

func decodeTransaction(data []byte, t *Transaction) error {
	data, found := bytes.CutPrefix(data, []byte(transactionMagic))
	d := core.Decode(data)
	if !found || json.Unmarshal(d.Sized(), t) != nil {
		return errMalformed
	}

	var ok bool
	t.Results, ok = DecodeOpResults(d.Rest())
	if !ok {
		return errMalformed
	}
	return nil
}

func decodeMessages(data []byte, carrier Carrier) error {
	data, found := bytes.CutPrefix(data, []byte(messagesMagic))
	d := core.Decode(data)
	if !found || json.Unmarshal(d.Sized(), carrier) != nil {
		return errMalformed
	}

	var runs []Run
	for source := ""; d.More(); {
		if name := d.Sized(); len(name) > 0 {
			source = string(name)
		}
		run := Run{
			Source: source, Mode: Mode(d.Uint()), Partition: int(d.Int()), First: d.Int(), Count: d.Count(),
			Time: d.Int(), Attempt: int(d.Int()), Queue: d.Uint(), Delivery: uint32(d.Uint()),
			Notes: d.Sized(), Records: d.Sized(),
		}
		if !holdsExactly(run.Records, run.Count) {
			return errMalformed
		}
		runs = AppendRun(runs, run)
	}
	if !d.OK() {
		return errMalformed
	}
	carrier.Carried().Runs = runs
	return nil
}

func holdsExactly(records []byte, count int) bool {
	ok := true
	for ; count > 0 && ok; count-- {
		_, records, ok = core.NextRecord(records)
	}
	return ok && len(records) == 0
}

// AppendRuns appends the results in binary. Answers and the dedup store both use this form.
func (r *Results) AppendRuns(dst []byte) []byte {
	dst = core.AppendUvarints(dst, uint64(r.Mode))
	for _, run := range r.Runs {
		head := uint64(run.Count) << 1
		if run.Duplicate {
			head |= 1
		}
		if r.Mode != ExchangeMode {
			dst = core.AppendUvarints(dst, head, uint64(run.Partition), uint64(run.First))
			continue
		}
		dst = core.AppendUvarints(dst, head, uint64(len(run.Routed)))
		for _, to := range run.Routed {
			dst = core.AppendSized(dst, to.Name)
			dst = core.AppendUvarints(dst, uint64(to.Mode), uint64(to.Partition), uint64(to.Position))
		}
	}
	return dst
}

// DecodeRuns reads what AppendRuns wrote and reports whether it was whole.
func (r *Results) DecodeRuns(data []byte) bool {
	d := core.Decode(data)
	*r = Results{Mode: Mode(d.Uint())}
	for d.More() {
		head := d.Int()
		run := ResultRun{Count: int(head >> 1), Duplicate: head&1 != 0}
		if r.Mode != ExchangeMode {
			run.Partition, run.First = int(d.Int()), d.Int()
		} else {
			for range d.Count() {
				to := Routed{Name: string(d.Sized()), Mode: Mode(d.Uint()), Partition: int(d.Int()), Position: d.Int()}
				run.Routed = append(run.Routed, to)
			}
		}
		r.Runs = append(r.Runs, run)
	}
	return d.OK()
}

// AppendOpResults appends a transaction's results in binary. Answers and stored outcomes both use this form.
func AppendOpResults(dst []byte, results []OpResult) []byte {
	for _, result := range results {
		head := uint64(result.Done) << 1
		if result.Skipped {
			head |= 1
		}
		dst = core.AppendUvarints(dst, head)
		dst = core.AppendSized(dst, result.Published.AppendRuns(nil))
	}
	return dst
}

// DecodeOpResults reads what AppendOpResults wrote and reports whether it was whole.
func DecodeOpResults(data []byte) ([]OpResult, bool) {
	d := core.Decode(data)
	results := []OpResult{}
	for d.More() {
		head := d.Int()
		result := OpResult{Done: int(head >> 1), Skipped: head&1 != 0}
		if !result.Published.DecodeRuns(d.Sized()) {
			return nil, false
		}
		results = append(results, result)
	}
	return results, d.OK()
}
