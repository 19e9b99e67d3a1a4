package compat

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"
)

// pack writes a folder as a .tar.zst file.
func pack(t *testing.T, folder, path string) {
	t.Helper()
	file, err := os.Create(path)
	check(t, err)
	compressed, err := zstd.NewWriter(file, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	check(t, err)
	archive := tar.NewWriter(compressed)
	check(t, archive.AddFS(os.DirFS(folder)))
	check(t, errors.Join(archive.Close(), compressed.Close(), file.Close()))
}

// unpack returns a temporary folder with the files of an archive.
func unpack(t *testing.T, path string) string {
	t.Helper()
	file, err := os.Open(path)
	check(t, err)
	defer file.Close()
	plain, err := zstd.NewReader(file)
	check(t, err)
	defer plain.Close()
	folder, archive := t.TempDir(), tar.NewReader(plain)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return folder
		}
		check(t, err)
		target := filepath.Join(folder, header.Name)
		if header.Typeflag == tar.TypeDir {
			check(t, os.MkdirAll(target, 0o700))
			continue
		}
		out, err := os.Create(target)
		check(t, err)
		_, err = io.Copy(out, archive)
		check(t, errors.Join(err, out.Close()))
	}
}
