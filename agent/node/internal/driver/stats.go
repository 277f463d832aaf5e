package driver

import (
	"context"
	"fmt"
	"os"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"stowage.dev/stowage/volume"
)

// NodeGetVolumeStats gives the volume's own usage, not that of the disk under it.
func (s *Service) NodeGetVolumeStats(ctx context.Context, request *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	usage, err := s.usage(ctx, request.GetVolumeId(), request.GetVolumePath())
	if err != nil {
		return nil, toStatus(err)
	}
	response := &csi.NodeGetVolumeStatsResponse{Usage: []*csi.VolumeUsage{{
		Unit: csi.VolumeUsage_BYTES, Total: usage.Bytes, Used: usage.UsedBytes, Available: usage.AvailableBytes,
	}}}
	if usage.Inodes > 0 {
		response.Usage = append(response.Usage, &csi.VolumeUsage{
			Unit: csi.VolumeUsage_INODES, Total: usage.Inodes, Used: usage.UsedInodes, Available: usage.FreeInodes,
		})
	}
	return response, nil
}

func (s *Service) usage(ctx context.Context, handle, path string) (volume.Usage, error) {
	if handle == "" || path == "" {
		return volume.Usage{}, fmt.Errorf("%w: the volume ID or path is missing", volume.ErrInvalid)
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := s.awaitPools(ctx); err != nil {
		return volume.Usage{}, err
	}
	active, err := s.Store.Active(handle)
	if err != nil {
		return volume.Usage{}, err
	}
	if _, err := os.Lstat(path); os.IsNotExist(err) {
		return volume.Usage{}, fmt.Errorf("%w at %s", volume.ErrNotFound, path)
	}
	return s.Store.Usage(ctx, active.Key)
}
