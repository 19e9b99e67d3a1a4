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
	// maxEntries limits the entries visited, counting each time that an alias repeats one.
	maxEntries  = 4_000_000
	maxProblems = 20
)

// codeFence matches the Markdown fence around a file that was pasted from a README or a chat.
var codeFence = regexp.MustCompile("(?m)^```[a-z]*$")

var version12 = regexp.MustCompile(`(?m)^%YAML[ \t]+1\.2\b`)

// readText returns a file as UTF-8 whose lines end with LF.
func readText(input io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(input, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxFileBytes {
		return nil, fmt.Errorf("the file is larger than %d bytes; is it a topology?", maxFileBytes)
	}
	text = core.ToUTF8(text)
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	if at := core.FirstNotUTF8(text); at >= 0 {
		line, column := core.PlaceAfter(text[:at])
		return nil, Problems{{line, fmt.Sprintf("the text at column %d is not UTF-8; save the file as UTF-8", column)}}
	}
	// Concatenated files may each start with a byte order mark.
	text = bytes.ReplaceAll(text, []byte("\n"+core.ByteOrderMark), []byte("\n"))
	// The library reads YAML 1.2, but refuses a file that says so.
	text = version12.ReplaceAll(text, []byte("%YAML 1.1"))
	return codeFence.ReplaceAll(text, nil), nil
}

var commentLine = regexp.MustCompile(`(?m)^[ \t]*//.*`)

// parseDocuments returns the root of each document. JSON has its own parser, because YAML lacks some of its escapes.
func parseDocuments(text []byte) (roots []*yaml.Node, err error) {
	if uncommented := commentLine.ReplaceAll(text, nil); core.IsJSON(uncommented, maxDepth) {
		tree := &jsonTree{Scanner: core.Scan(uncommented, maxDepth), rest: uncommented, line: 1}
		root, err := tree.node()
		return []*yaml.Node{root}, err
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return roots, nil
		}
		if err != nil {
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

// explainSyntax turns a YAML syntax error into one that names the likely mistake and its line.
func explainSyntax(text []byte, err error) error {
	uncommented := commentLine.ReplaceAll(text, nil)
	if bytes.HasPrefix(bytes.TrimSpace(uncommented), []byte("{")) && bytes.Contains(uncommented, []byte(`":`)) {
		return core.CheckJSON(uncommented, maxDepth)
	}
	// The YAML parser reports a no-break space only on a later line.
	if at := noBreakSpace.FindIndex(text); at != nil {
		line, _ := core.PlaceAfter(text[:at[0]])
		const cause = "the line has a no-break space, as text from a web page may; replace it with a plain one"
		return Problems{{line, cause}}
	}
	failure, ok := errors.AsType[*yaml.LoadError](err)
	lines := bytes.Split(text, []byte("\n"))
	// The same goes for a comment that swallows a closing bracket.
	if at := slices.IndexFunc(lines, hashInBrackets.Match); at >= 0 && ok && at < failure.Mark.Line {
		quoted := core.Quote(bytes.TrimSpace(lines[at]))
		return Problems{{at + 1, fmt.Sprintf("bad YAML in %s: %s", quoted, commentAdvice)}}
	}
	if !ok || failure.Mark.Line < 1 || failure.Mark.Line > len(lines) {
		return fmt.Errorf("the file is not YAML: %w", err)
	}
	line := lines[failure.Mark.Line-1]
	advice := "check the indentation, and put quotes around an expression"
	switch {
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")):
		advice = "indent with spaces, not tabs"
	case symbolFirst.Match(line):
		advice = "put quotes around a value that starts with a symbol"
	case failure.Mark.Line > 1 && len(lines[0]) > 0 && !bytes.ContainsAny(lines[0], ":#-{"):
		advice = "if line 1 is a title, start it with #"
	}
	quoted := core.Quote(bytes.TrimSpace(line))
	return Problems{{failure.Mark.Line, fmt.Sprintf("bad YAML in %s: %s; %s", quoted, failure.Message, advice)}}
}

// jsonTree turns valid JSON into YAML's nodes.
type jsonTree struct {
	core.Scanner
	// rest is the text from where line was last counted.
	rest []byte
	line int
}

// newNode returns an empty node on the scanner's current line.
func (j *jsonTree) newNode(kind yaml.Kind) *yaml.Node {
	passed := len(j.rest) - j.Left()
	j.line += bytes.Count(j.rest[:passed], []byte("\n"))
	j.rest = j.rest[passed:]
	return &yaml.Node{Kind: kind, Line: j.line}
}

func (j *jsonTree) node() (*yaml.Node, error) {
	n := j.newNode(yaml.ScalarNode)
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
			key := j.newNode(yaml.ScalarNode)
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
