package driver

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"stowage.dev/stowage/volume"
	"stowage.dev/stowage/volume/claim"
)

var statusCodes = []struct {
	cause error
	code  codes.Code
}{
	{claim.ErrWrongUID, codes.PermissionDenied},
	{claim.ErrNoClaimRef, codes.PermissionDenied},
	{claim.ErrNotPodsVolume, codes.PermissionDenied},
	{claim.ErrClaimMissing, codes.FailedPrecondition},
	{claim.ErrClaimUnbound, codes.FailedPrecondition},
	{claim.ErrVolumeMissing, codes.FailedPrecondition},
	{volume.ErrInvalid, codes.InvalidArgument},
	{volume.ErrNotFound, codes.NotFound},
	{volume.ErrConflict, codes.AlreadyExists},
	{volume.ErrBusy, codes.Aborted},
	{volume.ErrInUse, codes.FailedPrecondition},
	{volume.ErrOffline, codes.FailedPrecondition},
	{volume.ErrNotActive, codes.FailedPrecondition},
	{volume.ErrUnsupported, codes.FailedPrecondition},
	{volume.ErrDamaged, codes.DataLoss},
	{context.DeadlineExceeded, codes.DeadlineExceeded},
	{context.Canceled, codes.Canceled},
}

// toStatus is the one place where errors become gRPC codes.
func toStatus(err error) error {
	for _, known := range statusCodes {
		if errors.Is(err, known.cause) {
			return status.Error(known.code, err.Error())
		}
	}
	return status.Error(codes.Internal, err.Error())
}
