package kafka

import (
	"math/bits"
	"sync"
)

// Pooled buffers have from 1 KiB to 16 MiB, which takes a full answer to a Fetch.
const (
	smallestBufferBits = 10
	largestBufferBits  = 24
)

// bufferPool reuses the memory of frames. It keeps each power of two apart, so that a small frame never ties up a
// large buffer that nothing accounts for. The zero value is ready for use.
type bufferPool struct {
	bySize [largestBufferBits + 1]sync.Pool
}

// bufferBytes is the capacity of the buffer that holds that many bytes.
func bufferBytes(size int) int {
	if size > 1<<largestBufferBits {
		return size
	}
	return 1 << max(smallestBufferBits, bits.Len(uint(max(size, 1)-1)))
}

// get returns an empty buffer with room for size bytes.
func (p *bufferPool) get(size int) *[]byte {
	size = bufferBytes(size)
	if size <= 1<<largestBufferBits {
		if buffer, ok := p.bySize[bits.Len(uint(size))-1].Get().(*[]byte); ok {
			return buffer
		}
	}
	return new(make([]byte, 0, size))
}

// put takes back a buffer that nothing refers to any more. It may be nil.
func (p *bufferPool) put(buffer *[]byte) {
	if buffer != nil && cap(*buffer) <= 1<<largestBufferBits {
		*buffer = (*buffer)[:0]
		p.bySize[bits.Len(uint(cap(*buffer)))-1].Put(buffer)
	}
}
