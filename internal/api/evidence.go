package api

// Rotation is the answer to POST /key/rotate.
type Rotation struct {
	Key         string `json:"key"`          // the public key that signs the log from now on
	PreviousKey string `json:"previous_key"` // still verifies earlier exports
	Seq         int64  `json:"seq"`          // of the key_rotated event
}
