package api

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"
)

// ErrSilent is wrapped by the error of a request that met [Client.MaxSilence].
var ErrSilent = errors.New("nothing came")

// A watch ends a request once the console has kept it waiting too long at a
// stretch. So a stream may last any time, and its reader may be slow.
type watch struct {
	ctx    context.Context // of the request
	cancel context.CancelCauseFunc
	limit  time.Duration // zero for none
	body   io.ReadCloser // of the answer, once it has begun
}

// during runs one wait for the console.
func during[T any](w watch, wait func() (T, error)) (T, error) {
	if w.limit > 0 {
		defer time.AfterFunc(w.limit, func() { w.cancel(ErrSilent) }).Stop()
	}
	v, err := wait()
	if err != nil && errors.Is(context.Cause(w.ctx), ErrSilent) {
		err = fmt.Errorf("%w for %s", ErrSilent, w.limit)
	}
	return v, err
}

func (w watch) Read(p []byte) (int, error) {
	return during(w, func() (int, error) { return w.body.Read(p) })
}

func (w watch) Close() error {
	defer w.cancel(nil)
	return w.body.Close()
}
