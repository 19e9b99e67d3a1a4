// Package recordbatch converts between Kafka's record batches, of magic 2, and Tandem's records. Kafka's batches are
// never stored as they are, so that every protocol, filter and feed can read what a Kafka producer has written.
//
// # A batch
//
// A batch is a header of fixed size (header.go) and then its records, which may be compressed as a whole:
//
//	varint  length of the rest
//	int8    attributes, unused
//	varint  timestamp, less the header's first
//	varint  offset, less the header's first
//	varint  len(key), or -1 for null; key
//	varint  len(value), or -1 for null; value
//	varint  number of headers; for each, a name and a value in the same form
//
// # Memory
//
// Decoding makes two passes. The first only checks and measures, so that the memory can be claimed and then allocated
// at once. The second writes. Encoding can do the same, or try a buffer of a likely size first.
//
// # Compression
//
// Kafka gives a consumer each batch as its producer compressed it. Here each record of a compressed batch keeps a
// core.FieldPacking, and the [Encoder] compresses it in the same way again. It never picks a codec by itself, because
// a consumer may lack the library for any that its topic's producers do not use. It may join the batches of producers,
// but does not cut one that it is given whole.
package recordbatch
