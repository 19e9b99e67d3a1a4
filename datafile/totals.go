package datafile

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

var totalsLabel = regexp.MustCompile(`(?i)^((grand|sub) ?)?(totals?|sum|summe|gesamt):?$`)

// totals has the sum of each column so far, which is NaN once the column has held anything but a number.
type totals []float64

// amountOf reads a number with a decimal point or comma. Anything else is NaN.
func amountOf(cell string) float64 {
	amount, err := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
	if err != nil {
		return math.NaN()
	}
	return amount
}

func (t totals) add(r row) {
	for column := 1; column < len(t); column++ {
		if cell := r.cell(column); cell != "" && !math.IsNaN(t[column]) {
			t[column] += amountOf(cell)
		}
	}
}

// isTotalsRow reports whether a row has only a label such as "Total" and numbers, and either leaves cells empty or
// adds up the rows above. The label alone is not enough, since Total is also a company's name.
func (t totals) isTotalsRow(r row) bool {
	if label := r.cells[0]; label == "" || label[0] < 'A' || !totalsLabel.MatchString(label) || !r.hasNumber() {
		return false
	}
	if slices.ContainsFunc(r.cells[1:], func(cell string) bool { return cell != "" && !numeric.MatchString(cell) }) {
		return false
	}
	const halfACent = 0.005
	for column := 1; column < len(t); column++ {
		if cell := r.cell(column); cell == "" || t[column] != 0 && math.Abs(amountOf(cell)-t[column]) < halfACent {
			return true
		}
	}
	return false
}
