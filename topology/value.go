package topology

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/tandem-mq/tandem/core"
	"github.com/tandem-mq/tandem/core/api"
)

const commentAdvice = "YAML takes a # after a space for the start of a comment, " +
	"so put quotes around a value that has one"

var (
	// hashFirst matches a line whose value was meant to start with #. A comment has a space after that.
	hashFirst = regexp.MustCompile(`(:|^ *-|[\[,])[ \t]+#(\S|$)`)
	// hashInExpression matches a line whose expression is not in quotes and may have been cut at a #.
	hashInExpression = regexp.MustCompile(`\b(filter|transform|key):[ \t]+[^'"|> \t].*[ \t]#`)
	// groupedDigits matches a number whose point may separate thousands. That is 1.500 but not 1.125, because few
	// people would end a fraction with a zero.
	groupedDigits = regexp.MustCompile(`^[1-9]\d{0,2}\.\d\d0(\D|$)`)
)

// sourceLine returns a line of the file, counting from 1, or nil if there is no such line.
func (p *parser) sourceLine(number int) []byte {
	if p.source == nil {
		p.source = bytes.Split(p.text, []byte("\n"))
	}
	if number < 1 || number > len(p.source) {
		return nil
	}
	return p.source[number-1]
}

// explainComments adds the likely cause to each problem with an expression that a comment has cut short.
func (p *parser) explainComments() {
	for i, problem := range p.Problems[:min(len(p.Problems), maxProblems)] {
		if hashInExpression.Match(p.sourceLine(problem.Line)) {
			p.Problems[i].Cause += "; " + commentAdvice
		}
	}
}

// textsOf returns a setting's value, or the items of its list, as the values of a query parameter.
func (p *parser) textsOf(setting entry, field reflect.Type) (texts []string, err error) {
	items := []*yaml.Node{setting.value}
	if field.Kind() == reflect.Slice && setting.value.Kind == yaml.SequenceNode {
		items = setting.value.Content
	}
	p.visited += len(items)
	if p.visited > maxEntries {
		return nil, nil
	}
	for _, item := range items {
		item = resolved(item)
		if err := p.checkScalar(setting.name, item); err != nil {
			return nil, err
		}
		if isNull(item) {
			continue
		}
		text, err := normalize(field, item.Value)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}

// kafkaConfig reads a log's kafka_config. Its values are texts, whatever YAML would take them for.
func (p *parser) kafkaConfig(r *resource, setting entry) *api.KafkaConfig {
	configs := api.KafkaConfig{}
	for _, e := range p.entries(setting.value, r.String()+": "+setting.name) {
		if err := p.checkScalar(e.name, e.value); err != nil {
			p.add(e.line, "%s: %s: %s: %v", r.ID, setting.name, core.Quote(e.name), err)
		} else if !isNull(e.value) {
			configs[e.name] = e.value.Value
		}
	}
	return &configs
}

// checkScalar refuses a value that YAML has changed, because it starts with one of YAML's own symbols.
func (p *parser) checkScalar(setting string, n *yaml.Node) error {
	// YAML reads the ! of a filter such as "! value.paid" as a tag and drops it, which would invert the filter.
	hasOwnTag := strings.HasPrefix(n.Tag, "!") && !strings.HasPrefix(n.Tag, "!!") ||
		n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str"
	switch {
	case n.Kind != yaml.ScalarNode || hasOwnTag:
		return errors.New("it takes a single value; if that starts with {, [ or !, put quotes around it")
	case n.Value != "":
		return nil
	case n.Style&yaml.FoldedStyle != 0:
		return errors.New(`YAML takes > for the start of a block of text, and this one is empty; ` +
			`put quotes around it: ">"`)
	case isNull(n) && setting == "pattern":
		return errors.New("it has no value, so the binding would take every message; " +
			commentAdvice + ", or leave the setting out")
	case isNull(n) && setting == "subjects" && hashFirst.Match(p.sourceLine(n.Line)):
		return errors.New("a subject is missing; " + commentAdvice)
	}
	return nil
}

// normalize converts common spellings, such as "yes" for true, to the API's. It rejects an ambiguous number.
func normalize(field reflect.Type, text string) (string, error) {
	if field.Kind() == reflect.Pointer {
		field = field.Elem()
	}
	switch field {
	case reflect.TypeFor[bool]():
		booleans := map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}
		return cmp.Or(booleans[strings.ToLower(text)], text), nil
	case reflect.TypeFor[api.Size](), reflect.TypeFor[api.Duration]():
		if groupedDigits.MatchString(text) {
			return "", fmt.Errorf("%s is ambiguous, since the point may mark thousands or a fraction; "+
				"leave out the point, or the last zeros", core.Quote(text))
		}
	}
	return text, nil
}
