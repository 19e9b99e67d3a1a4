package topology

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/tandem-mq/tandem/core"
)

// Bounds of a file.
const (
	maxFileBytes = 64 << 20
	maxDepth     = 32
	// maxMembers counts what aliases repeat too.
	maxMembers  = 4_000_000
	maxProblems = 20
)

// fence is what a README or a chat puts around a file.
var fence = regexp.MustCompile("(?m)^```[a-z]*$")

var version12 = regexp.MustCompile(`(?m)^%YAML[ \t]+1\.2\b`)

// readText returns a file as UTF-8 whose lines end with LF.
func readText(input io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(input, maxFileBytes+1))
	if err != nil {
		return nil, err
	} else if len(text) > maxFileBytes {
		return nil, fmt.Errorf("the file is larger than %d bytes; is it a topology?", maxFileBytes)
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(core.ToUTF8(text), []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	if at := core.FirstNotUTF8(text); at >= 0 {
		line, column := core.PlaceAfter(text[:at])
		return nil, Problems{{line, fmt.Sprintf("the text at column %d is not UTF-8; save the file as UTF-8", column)}}
	}
	// Files that were joined have a mark each.
	text = bytes.ReplaceAll(text, []byte("\n"+core.ByteOrderMark), []byte("\n"))
	// The library reads YAML 1.2, but refuses a file that says so.
	text = version12.ReplaceAll(text, []byte("%YAML 1.1"))
	return fence.ReplaceAll(text, nil), nil
}

var commentLine = regexp.MustCompile(`(?m)^[ \t]*//.*`)

// parseDocuments reads JSON by itself, because YAML lacks some of its escapes.
func parseDocuments(text []byte) (roots []*yaml.Node, err error) {
	if bare := commentLine.ReplaceAll(text, nil); core.IsJSON(bare, maxDepth) {
		root, err := (&jsonTree{Scanner: core.Scan(bare, maxDepth), rest: bare, line: 1}).node()
		return []*yaml.Node{root}, err
	}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, explainSyntax(text, err)
		}
		roots = append(roots, document.Content...)
	}
}

// symbolFirst matches a value that YAML takes for an alias, a tag or a block.
var symbolFirst = regexp.MustCompile(`(:|^ *-|[\[,]) *[*!>&@%]\S|: +[*>] *$`)

// hashInBrackets matches a line with a # where a value starts, between brackets that open and close on that line.
var hashInBrackets = regexp.MustCompile(`^[^#'"]*[{\[]([^#'"]*[:,])? +#.*[}\]]`)

var noBreakSpace = regexp.MustCompile(`(?m)(^[ -]*|:)\x{a0}`)

func explainSyntax(text []byte, err error) error {
	if bare := commentLine.ReplaceAll(text, nil); bytes.HasPrefix(bytes.TrimSpace(bare), []byte("{")) && bytes.Contains(bare, []byte(`":`)) {
		return core.CheckJSON(bare, maxDepth)
	}
	// YAML notices one only on a later line.
	if at := noBreakSpace.FindIndex(text); at != nil {
		line, _ := core.PlaceAfter(text[:at[0]])
		return Problems{{line, "the line has a no-break space, as text from a web page may; replace it with a plain one"}}
	}
	failure, ok := errors.AsType[*yaml.LoadError](err)
	lines := bytes.Split(text, []byte("\n"))
	// A comment that swallows a closing bracket is noticed only on a later line too.
	if at := slices.IndexFunc(lines, hashInBrackets.Match); at >= 0 && ok && at < failure.Mark.Line {
		return Problems{{at + 1, fmt.Sprintf("bad YAML in %s: %s", core.Quote(bytes.TrimSpace(lines[at])), commentCure)}}
	}
	if !ok || failure.Mark.Line < 1 || failure.Mark.Line > len(lines) {
		return fmt.Errorf("the file is not YAML: %w", err)
	}
	line, cure := lines[failure.Mark.Line-1], "check the indentation, and put quotes around an expression"
	switch {
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
		cure = "indent with spaces, not tabs"
	case symbolFirst.Match(line):
		cure = "put quotes around a value that starts with a symbol"
	case failure.Mark.Line > 1 && len(lines[0]) > 0 && !bytes.ContainsAny(lines[0], ":#-{"):
		cure = "if line 1 is a title, start it with #"
	}
	return Problems{{failure.Mark.Line, fmt.Sprintf("bad YAML in %s: %s; %s", core.Quote(bytes.TrimSpace(line)), failure.Message, cure)}}
}

// jsonTree turns valid JSON into YAML's nodes.
type jsonTree struct {
	core.Scanner
	// rest is the text from where line was last counted.
	rest []byte
	line int
}

func (j *jsonTree) here(kind yaml.Kind) *yaml.Node {
	passed := len(j.rest) - j.Left()
	j.line, j.rest = j.line+bytes.Count(j.rest[:passed], []byte("\n")), j.rest[passed:]
	return &yaml.Node{Kind: kind, Line: j.line}
}

func (j *jsonTree) node() (*yaml.Node, error) {
	n := j.here(yaml.ScalarNode)
	element := func() error {
		child, err := j.node()
		n.Content = append(n.Content, child)
		return err
	}
	var text []byte
	var err error
	switch j.Peek() {
	case '{':
		n.Kind = yaml.MappingNode
		err = j.Object(func(name []byte) error {
			key := j.here(yaml.ScalarNode)
			key.SetString(string(name))
			n.Content = append(n.Content, key)
			return element()
		})
	case '[':
		n.Kind = yaml.SequenceNode
		err = j.Array(element)
	case 'n':
		n.Tag = nullTag
		j.Null()
	case '"':
		text, err = j.String()
		n.SetString(string(text))
	default:
		text, err = j.Value()
		n.SetString(string(text))
	}
	return n, err
}
