package transport

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync"

	"github.com/nats-io/nats-server/v2/server"
)

const (
	// A connection waits for data with a small buffer of its own, and borrows a large one while data streams in.
	idleBufferBytes = 2 << 10
	chunkBytes      = 64 << 10
	// longestLine is the NATS server's limit on a line's arguments, with room for the verb and a subscription's id.
	longestLine = server.MAX_CONTROL_LINE_SIZE + 64
	// sizeDigits is the most digits that the NATS server takes in a message's size.
	sizeDigits = 9
	crlf       = "\r\n"
	infoVerb   = "INFO "
)

var (
	errLongLine    = errors.New("a line of the NATS protocol is too long")
	errWrongLength = errors.New("a message is not as long as it says")
)

// chunks pools the large buffers of readers, writers and outboxes.
var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }} //nolint:gochecknoglobals // it is only a cache

// Message is one NATS message. Its receiver may keep it.
type Message struct {
	// Subject is where the message goes, and Reply, unless it is empty, where an answer should.
	Subject, Reply string
	// Header is the block of headers as it was sent, or empty. Data is the body.
	Header, Data []byte
}

// Size returns the bytes of the message's subjects, headers and data together.
func (m *Message) Size() int { return len(m.Subject) + len(m.Reply) + len(m.Header) + len(m.Data) }

// wireReader reads the NATS protocol. Unlike a bufio.Reader, it holds little memory while its connection is idle.
type wireReader struct {
	source io.Reader
	// fromServer lifts the limit on lines. The NATS server sends a message's trace to a subject of any length.
	fromServer bool
	// beforeRead, if set, runs before each read that may block.
	beforeRead func() error
	unread     []byte
	idle       [idleBufferBytes]byte
	chunk      *[chunkBytes]byte
	// streaming is set if the last read filled its buffer.
	streaming bool
}

// fill reads more into unread, which must have been consumed.
func (r *wireReader) fill() error {
	if r.beforeRead != nil {
		if err := r.beforeRead(); err != nil {
			return err
		}
	}

	buffer := r.idle[:]
	if r.streaming && r.chunk == nil {
		r.chunk = chunks.Get().(*[chunkBytes]byte)
	} else if !r.streaming && r.chunk != nil {
		chunks.Put(r.chunk)
		r.chunk = nil
	}
	if r.chunk != nil {
		buffer = r.chunk[:]
	}

	n, err := io.ReadAtLeast(r.source, buffer, 1)
	r.unread = buffer[:n]
	r.streaming = n == len(buffer)
	return err
}

// line returns the next protocol line, including its end. It is valid until the next read. With errLongLine it
// returns the line's start.
func (r *wireReader) line() ([]byte, error) {
	var begun []byte
	for {
		if end := bytes.IndexByte(r.unread, '\n') + 1; end > 0 {
			line := r.unread[:end]
			r.unread = r.unread[end:]
			if begun != nil {
				line = append(begun, line...)
			}
			if len(line) > longestLine && !r.fromServer {
				return line, errLongLine
			}
			return line, nil
		}
		begun = append(begun, r.unread...)
		if len(begun) > longestLine && !r.fromServer {
			return begun, errLongLine
		}
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
}

// piece returns between one and most of the next bytes. They are valid until the next read.
func (r *wireReader) piece(most int) ([]byte, error) {
	if len(r.unread) == 0 {
		if err := r.fill(); err != nil {
			return nil, err
		}
	}
	piece := r.unread[:min(most, len(r.unread))]
	r.unread = r.unread[len(piece):]
	return piece, nil
}

// message reads the payload that a line has announced.
func (r *wireReader) message(head messageHead) (Message, error) {
	message := Message{Subject: string(head.subject), Reply: string(head.reply)}
	payload := make([]byte, 0, head.size+len(crlf))
	for len(payload) < cap(payload) {
		piece, err := r.piece(cap(payload) - len(payload))
		if err != nil {
			return message, err
		}
		payload = append(payload, piece...)
	}
	if string(payload[head.size:]) != crlf {
		return message, errWrongLength
	}
	message.Header = payload[:head.headerSize:head.headerSize]
	message.Data = payload[head.headerSize:head.size:head.size]
	return message, nil
}

// readInfo reads the server's first line.
func readInfo(r *wireReader) (*server.Info, error) {
	line, err := r.line()
	if err != nil {
		return nil, err
	}
	return parseInfo(line)
}

func parseInfo(line []byte) (*server.Info, error) {
	var info server.Info
	return &info, json.Unmarshal(bytes.TrimPrefix(line, []byte(infoVerb)), &info)
}

// messageHead is the line that announces a message. Its size includes the headers.
type messageHead struct {
	subject, reply   []byte
	headerSize, size int
}

// parseHead reads a PUB, HPUB, MSG or HMSG line. The latter two have the id of a subscription after the subject.
func parseHead(line []byte, hasHeader, hasID bool) (head messageHead, ok bool) {
	var scratch [6][]byte
	words := splitWords(scratch[:0], line)
	// The reply subject is optional. Before it come the verb and the subject, and after it the size.
	before, after := 2, 1
	if hasID {
		before++
	}
	if hasHeader {
		after++
	}
	switch len(words) - before - after {
	case 0:
	case 1:
		head.reply = words[before]
	default:
		return head, false
	}

	head.subject = words[1]
	head.size = parseSize(words[len(words)-1])
	if hasHeader {
		head.headerSize = parseSize(words[len(words)-2])
	}
	return head, head.headerSize >= 0 && head.size >= head.headerSize
}

// hasStrayReturn reports a carriage return before a line's end. What the NATS server makes of one depends on how the
// line is split into reads: it may drop the size's last digit, and then take the rest of the message for protocol
// lines.
func hasStrayReturn(line []byte) bool {
	at := bytes.IndexByte(line, '\r')
	return at >= 0 && at != len(line)-len(crlf)
}

// lacksArguments reports a verb that needs arguments but is followed only by a bare line feed. The NATS server would
// take the next line for its arguments.
func lacksArguments(line []byte) bool {
	bare := bytes.TrimRight(line, " \t\n")
	isVerb := func(verb string) bool { return bytes.EqualFold(bare, []byte(verb)) }
	return slices.ContainsFunc([]string{"CONNECT", "SUB", "UNSUB", "INFO"}, isVerb)
}

// splitWords appends a line's words to words. Like the NATS server, it splits only at spaces and tabs.
func splitWords(words [][]byte, line []byte) [][]byte {
	start := 0
	for i, b := range line {
		if b == ' ' || b == '\t' || b == '\n' || b == '\r' && i == len(line)-len(crlf) {
			if i > start {
				words = append(words, line[start:i])
			}
			start = i + 1
		}
	}
	return words
}

// parseSize returns -1 for what is not a size.
func parseSize(word []byte) int {
	size, err := strconv.ParseUint(string(word), 10, 30)
	if err != nil || len(word) > sizeDigits {
		return -1
	}
	return int(size)
}

// hasVerb reports whether a line starts with a verb, in any case. Comparing the first letter on its own is a
// shortcut.
func hasVerb(line []byte, verb string) bool {
	return len(line) > len(verb) && line[0]&^' ' == verb[0]&^' ' && bytes.EqualFold(line[:len(verb)], []byte(verb))
}

// appendHead appends the line that publishes a message.
func appendHead(line []byte, m *Message) []byte {
	if len(m.Header) > 0 {
		line = append(line, 'H')
	}
	line = append(line, "PUB "...)
	line = append(line, m.Subject...)
	line = append(line, ' ')
	if m.Reply != "" {
		line = append(line, m.Reply...)
		line = append(line, ' ')
	}
	if len(m.Header) > 0 {
		line = strconv.AppendInt(line, int64(len(m.Header)), 10)
		line = append(line, ' ')
	}
	line = strconv.AppendInt(line, int64(len(m.Header)+len(m.Data)), 10)
	return append(line, crlf...)
}

// wireWriter gathers small writes to the NATS server in a pooled buffer, which it holds only until the next flush.
// After an error it writes nothing more, and keeps returning that error.
type wireWriter struct {
	pipe   io.Writer
	chunk  *[chunkBytes]byte
	filled int
	// unprocessed is set if the server may not yet have acted on all that was written.
	unprocessed bool
	err         error
}

func (w *wireWriter) write(data []byte) {
	w.unprocessed = true
	if w.filled+len(data) > chunkBytes {
		_ = w.flush() // w.err keeps the error
	}
	switch {
	case w.err != nil:
	case len(data) >= chunkBytes:
		_, w.err = w.pipe.Write(data)
	default:
		if w.chunk == nil {
			w.chunk = chunks.Get().(*[chunkBytes]byte)
		}
		w.filled += copy(w.chunk[w.filled:], data)
	}
}

func (w *wireWriter) writeMessage(m *Message) {
	var scratch [256]byte
	for rest := appendHead(scratch[:0], m); len(rest) > 0 && w.err == nil; {
		// This does not call write, since scratch would then escape to the heap.
		if w.chunk == nil {
			w.chunk = chunks.Get().(*[chunkBytes]byte)
		}
		n := copy(w.chunk[w.filled:], rest)
		w.filled += n
		rest = rest[n:]
		if len(rest) > 0 {
			_ = w.flush() // w.err keeps the error
		}
	}
	w.write(m.Header)
	w.write(m.Data)
	w.write(lineEnd)
}

var lineEnd = []byte(crlf) //nolint:gochecknoglobals // a constant

func (w *wireWriter) flush() error {
	if w.chunk == nil {
		return w.err
	}
	if w.err == nil {
		_, w.err = w.pipe.Write(w.chunk[:w.filled])
	}
	chunks.Put(w.chunk)
	w.chunk = nil
	w.filled = 0
	return w.err
}

// awaitProcessed returns once the server has acted on all that was written. A write to a net.Pipe, even an
// empty one, ends only when it is read, and the server reads again only when it has parsed what it has.
func (w *wireWriter) awaitProcessed() error {
	err := w.flush()
	if err == nil && w.unprocessed {
		_, w.err = w.pipe.Write(nil)
		w.unprocessed = false
	}
	return w.err
}
