package datafile_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/tandem-mq/tandem/datafile"
)

func TestATableThatCouldMeanTwoThingsNamesTheFlag(t *testing.T) {
	const people = "name,city\nAl,Oslo\nBo,Rome\n"
	for _, c := range []struct{ name, text, flag string }{
		{"a.csv", "Customers, all regions\n" + people, "--header-line"},
		{"a.csv", "Customers, all regions\nMade by Al, in May\n" + people, "--header-line"},
		{"a.csv", "Customers,all regions\n\n" + people, "--header-line"},
		{"a.csv", "Region:,all\n" + people, "--header-line"},
		{"a.csv", "# customers,all\n" + people, "--header-line"},
		{"a.csv", "Customers; all regions\nname;city\nAl;Oslo\n", "--header-line"},
		{"a.csv", "Customers, all regions\nname,city,land\nAl,Oslo,NO\n", "--header-line"},
		{"a.csv", "Customers,all regions,\nname,city,land\nAl,Oslo,NO\n", "--header-line"},
		{"a.csv", "Customers, all regions\nname,total\nAl,1\n", "--header-line"},
		{"a.csv", "Report,Customers\nRegion,all\n\nname,total\nAl,1\n", "--header-line"},
		{"a.csv", "# Exported: May\n# Source: shop\nname\nAl\n", "--header-line"},
		{"a.csv", "tags\nred;blue\nold;new\n", "--header-line"},
		{"a.csv", "sizes\nS|M\n38|40\n42|44\n", "--header-line"},
		{"a.tsv", "place\nOslo,Norway\nRome,Italy\n", "--header-line"},
		{"a.tsv", "id\tnote\n1\t\"Big\n2\tdisk 5\"\n", "--quotes"},
		{"a.tsv", "id\tnote\tn\n1\t\"Big\t1\n2\tx\t2\n3\tdisk 5\"\t3\n", "--quotes"},
		{"a.tsv", "id\tnote\n1\t\"Big\n2\tx\n", "--quotes"},
		{"a.tsv", "id\tnote\n1\t\"Big\n2\t\"Small\n", "--quotes"},
		{"a.tsv", "a\tb\n\"x\ty\"\n", "--quotes"},
		{"a.tsv", "note\n\"Big\ndisk 5\"\n", "--quotes"},
		{"a.psv", "id|note\n1|\"Big\n2|disk 5\"\n", "--quotes"},
		{"a.csv", "name,land,n\nAl,NO,1\nTotal,,8\n", "--all-rows"},
		{"a.csv", "name;n\nAl;1,1\nBo;2,2\nTotal;3,3\n", "--all-rows"},
		{"a.csv", "name,mass\n-,kg\nAl,2\n", "--all-rows"},
		{"a.csv", "name,n\n,-\nAl,2\n", "--all-rows"},
		{"a.csv", "time,mass\ns,kg\n1,2\n", "--all-rows"},
	} {
		got := read(strings.NewReader(c.text), options{Name: c.name})
		namesFlag := func(line string) bool { return isFault(line) && strings.Contains(line, c.flag) }
		if !slices.ContainsFunc(got, namesFlag) {
			t.Errorf("%q gives %q, which does not name %s", c.text, got, c.flag)
		}
	}
}

func TestOrdinaryRowsAreData(t *testing.T) {
	csv, tsv := options{Name: "a.csv"}, options{Name: "a.tsv"}
	for _, c := range []struct {
		options
		text, want string
	}{
		{options{HeaderLine: 2}, "Customers, all regions\nname,city\nAl,Oslo\n", `{"name":"Al","city":"Oslo"}`},
		{csv, "name, city\nAl, Oslo\n", `{"name":"Al","city":"Oslo"}`},
		{csv, "name, n\nAl,1\nBo,2\n", `{"name":"Al","n":"1"} {"name":"Bo","n":"2"}`},
		{csv, "#,a\nx,y\n", `{"#":"x","a":"y"}`},
		{csv, "a,b\n\nx,y\n\nz,w\n", `{"a":"x","b":"y"} {"a":"z","b":"w"}`},
		{csv, "tags\nred|blue\nold|new\n", `{"tags":"red|blue"} {"tags":"old|new"}`},
		{csv, "tags\n1|2\n3|4|5\n6|7\n", `{"tags":"1|2"} {"tags":"3|4|5"} {"tags":"6|7"}`},
		{options{Name: "a.psv"}, "People\na|b\nx|y\n", `{"a":"x","b":"y"}`},
		{csv, "People\n\na|b\nx|y\n", `{"a":"x","b":"y"}`},
		{csv, "n,a,b\nAl,NA,NA\nBo,1,2\n", `{"n":"Al","a":"NA","b":"NA"} {"n":"Bo","a":"1","b":"2"}`},
		{csv, "n,a,b\nAl,ill,away\nBo,1,2\n", `{"n":"Al","a":"ill","b":"away"} {"n":"Bo","a":"1","b":"2"}`},
		{csv, "a,b\nn/a,-\n1,2\n", `{"a":"n/a","b":"-"} {"a":"1","b":"2"}`},
		{csv, ",a\nAl,NA\nBo,1\n", `{"column_1":"Al","a":"NA"} {"column_1":"Bo","a":"1"}`},
		{csv, "n,c,a\nBP,UK,8\nTotal,FR,8\n", `{"n":"BP","c":"UK","a":"8"} {"n":"Total","c":"FR","a":"8"}`},
		{csv, "n,a,\nBP,5,\nTotal,8,\n", `{"n":"BP","a":"5"} {"n":"Total","a":"8"}`},
		{tsv, "a\tb\n\"Big\" sale\t\"x\" or \"y\"\n", `{"a":"\"Big\" sale","b":"\"x\" or \"y\""}`},
		{tsv, "a\tb\n\"x\ty\"\t\"5\"\"\"\n", `{"a":"x\ty","b":"5\""}`},
		{
			options{Name: "a.tsv", Quotes: datafile.NoQuotes}, "a\tb\n1\t\"x\n\"2\"\ty\"\n",
			`{"a":"1","b":"\"x"} {"a":"\"2\"","b":"y\""}`,
		},
		{options{Name: "a.tsv", Quotes: datafile.CSVQuotes}, "a\tb\n1\t\"x\n2\ty\"\n", `{"a":"1","b":"x\n2\ty"}`},
	} {
		if got := strings.Join(read(strings.NewReader(c.text), c.options), " "); got != c.want {
			t.Errorf("%q:\n got %s\nwant %s", c.text, got, c.want)
		}
	}
}
