package bucket

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// ErrMissing means that the server has no such bucket. A call that the server
// does not implement matches errors.ErrUnsupported.
var ErrMissing = errors.New("the bucket is not on the server")

// callError is a failed call. Its text leaves out request IDs and local ports,
// so that one lasting fault reads the same each time and makes one event.
type callError struct {
	doing string
	cause error
}

// failed returns nil if err is.
func failed(err error, doing string, args ...any) error {
	if err == nil {
		return nil
	}
	return &callError{doing: fmt.Sprintf(doing, args...), cause: err}
}

func (e *callError) Unwrap() error { return e.cause }

func (e *callError) Is(target error) bool {
	switch target {
	case ErrMissing:
		return hasCode(e.cause, "NoSuchBucket")
	case errors.ErrUnsupported:
		return hasCode(e.cause, "NotImplemented") || hasStatus(e.cause, http.StatusNotImplemented, http.StatusMethodNotAllowed)
	}
	return false
}

func (e *callError) Error() string {
	if answer, ok := errors.AsType[smithy.APIError](e.cause); ok {
		return strings.TrimSuffix(
			fmt.Sprintf("%s: the server answered %s: %s", e.doing, answer.ErrorCode(), answer.ErrorMessage()), ": ")
	}
	if timeout, ok := errors.AsType[net.Error](e.cause); ok && timeout.Timeout() {
		return e.doing + ": the server did not answer in time"
	}
	root := e.cause
	for errors.Unwrap(root) != nil {
		root = errors.Unwrap(root)
	}
	return e.doing + ": " + root.Error()
}

func hasCode(err error, codes ...string) bool {
	answer, ok := errors.AsType[smithy.APIError](err)
	return ok && slices.Contains(codes, answer.ErrorCode())
}

func hasStatus(err error, statuses ...int) bool {
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return ok && slices.Contains(statuses, response.HTTPStatusCode())
}

// tolerate returns nil for an answer that says the work is done already.
func tolerate(err error, codes ...string) error {
	if hasCode(err, codes...) {
		return nil
	}
	return err
}
