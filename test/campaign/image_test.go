package campaign

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// image is a copy of Badger's folder, by file name.
type image map[string]fileImage

// fileImage leaves out the zeros at a file's end, which are most of Badger's logs.
type fileImage struct {
	data string
	size int64
}

// capture copies a folder that Badger may be writing to. It takes the first copy that a second one confirms.
// It returns what it has if it finds none, since it is called from within the disk, where nothing may fail.
func capture(dir string) image {
	var last image
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		current, err := readImage(dir)
		if err == nil && last != nil && maps.Equal(current, last) {
			break
		}
		last = current
	}
	return last
}

func readImage(dir string) (image, error) {
	entries, err := os.ReadDir(dir)
	files := image{}
	for _, entry := range entries {
		if err == nil && entry.Name() != "LOCK" {
			files[entry.Name()], err = readFileImage(filepath.Join(dir, entry.Name()))
		}
	}
	return files, err
}

// readFileImage stops at the first chunk of zeros. Badger fills its files from the start.
func readFileImage(path string) (fileImage, error) {
	file, err := os.Open(path)
	if err != nil {
		return fileImage{}, err
	}
	defer file.Close()
	var data []byte
	for chunk := make([]byte, 8<<10); ; {
		n, err := io.ReadFull(file, chunk)
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
			return fileImage{}, err
		}
		if bytes.Count(chunk[:n], []byte{0}) == n {
			break
		}
		data = append(data, chunk[:n]...)
	}
	size, err := file.Seek(0, io.SeekEnd)
	return fileImage{string(bytes.TrimRight(data, "\x00")), size}, err
}

func (files image) writeTo(dir string) {
	check(errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)))
	for name, file := range files {
		path := filepath.Join(dir, name)
		check(errors.Join(os.WriteFile(path, []byte(file.data), 0o600), os.Truncate(path, file.size)))
	}
}

// names returns those of the files that hold anything.
func (files image) names() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(files)), func(name string) bool { return files[name].data == "" })
}
