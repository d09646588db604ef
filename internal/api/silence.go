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

type watchedBody struct {
	watch
	body io.ReadCloser
}

func (b watchedBody) Read(p []byte) (int, error) {
	return during(b.watch, func() (int, error) { return b.body.Read(p) })
}

func (b watchedBody) Close() error {
	defer b.cancel(nil)
	return b.body.Close()
}
