package body

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// ErrSignedChunks is the error for aws-chunked in which each chunk has a
// signature. Those differ with each try, so no approval could be spent.
var ErrSignedChunks = errors.New("its chunks are signed")

var (
	crlf = []byte("\r\n")

	// checksumTrailer is all that may follow the last chunk. Any other trailer
	// would be a header that nobody was shown.
	checksumTrailer = regexp.MustCompile(`^(?:(?i:x-amz-checksum-)[A-Za-z0-9]+: ?[A-Za-z0-9+/=]+\r\n)?\r\n$`)
)

// unchunk undoes aws-chunked. The tool is left to verify the checksum.
func unchunk(data []byte, declared string, o *DecodeOptions) ([]byte, error) {
	var size int64
	if err := eachChunk(data, func(chunk []byte) { size += int64(len(chunk)) }); err != nil {
		return nil, err
	}
	if declared != "" && declared != strconv.FormatInt(size, 10) {
		return nil, fmt.Errorf("%w encoding: its chunks hold %d bytes, and X-Amz-Decoded-Content-Length says otherwise", ErrAmbiguous, size)
	}
	content, err := o.allocate(size)
	if err != nil {
		return nil, err
	}
	content = content[:0]
	err = eachChunk(data, func(chunk []byte) { content = append(content, chunk...) })
	return content, err
}

func eachChunk(data []byte, visit func([]byte)) error {
	for {
		line, rest, _ := bytes.Cut(data, crlf)
		size, err := strconv.ParseUint(view(line[:min(len(line), 17)]), 16, 31)
		switch {
		case err != nil && bytes.Contains(line, []byte(";chunk-signature=")):
			return ErrSignedChunks
		case err != nil || len(line) > 16:
			return errors.New("a chunk does not begin with its size")
		case size == 0 && (len(rest) > 256 || !checksumTrailer.Match(rest)):
			return fmt.Errorf("%w encoding: only a checksum and an empty line may follow the last chunk", ErrAmbiguous)
		case size == 0:
			return nil
		case size > uint64(len(rest)) || !bytes.HasPrefix(rest[size:], crlf):
			return errors.New("a chunk is not of the size that it gives")
		}
		visit(rest[:size])
		data = rest[int(size)+len(crlf):]
	}
}
