package row

import (
	"encoding/binary"
	"hash/crc32"
)

// ChecksumSize is the bytes that [AppendChecksum] adds.
const ChecksumSize = crc32.Size

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// AppendChecksum appends to value a checksum of it and its key.
func AppendChecksum(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, checksum(key, value))
}

// CutChecksum returns a stored value without its checksum, if that is right.
func CutChecksum(key, stored []byte) (value []byte, intact bool) {
	n := len(stored) - ChecksumSize
	if n < 0 || binary.BigEndian.Uint32(stored[n:]) != checksum(key, stored[:n]) {
		return nil, false
	}
	return stored[:n:n], true
}
