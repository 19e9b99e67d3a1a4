package server

import (
	"context"
	"io"
)

// backup logs how it ended, since a client that is cut off midway cannot be told why.
func (s *Server) backup(ctx context.Context, out io.Writer) error {
	info, err := s.bridge.Store.Backup(ctx, out)
	if err != nil {
		s.config.Logger.Warn("a backup failed", "bytes", info.Bytes, "error", err)
	} else {
		s.config.Logger.Info("a backup was sent", "bytes", info.Bytes)
	}
	return err
}
