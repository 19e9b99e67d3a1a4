package schema

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// The versions of the keys and records. Each includes all that the earlier ones have.
const (
	// FormatVersion is the first, which every new folder has.
	FormatVersion = 1
	// MemberFormat is not a version. It is how a FORMAT file says "the first version, in a cluster".
	MemberFormat = 2
	// WideFormat adds wider records, escaped names and the state of Kafka's clients.
	WideFormat = 3
	// NewestFormat is the highest that this build can read.
	NewestFormat = WideFormat
)

// A FORMAT file is FormatText. In a cluster memberText follows, except where MemberFormat says so already.
const (
	FormatText = "tandem data format %d\n"
	memberText = "role: cluster node\n"
)

// ErrNewerFormat is in the error for a folder that a later release wrote.
var ErrNewerFormat = errors.New("run a newer Tandem (nothing was changed)")

// Format is what a folder's FORMAT file says.
type Format struct {
	Version int
	// Member is set once the folder has joined a cluster. Its journal then records its position in the cluster's.
	Member bool
}

// String returns the text of the file.
func (f Format) String() string {
	switch {
	case !f.Member:
		return fmt.Sprintf(FormatText, f.Version)
	case f.Version == FormatVersion:
		return fmt.Sprintf(FormatText, MemberFormat)
	}
	return fmt.Sprintf(FormatText, f.Version) + memberText
}

// ReadFormat reads a folder's FORMAT file, and refuses a version that this build cannot read.
func ReadFormat(root string) (Format, error) {
	path := filepath.Join(root, FormatFile)
	text, err := os.ReadFile(path)
	if err != nil {
		return Format{}, err
	}

	first, rest, _ := strings.Cut(strings.TrimSpace(string(text)), "\n")
	f := Format{Member: rest == strings.TrimSpace(memberText)}
	_, err = fmt.Sscanf(first+"\n", FormatText, &f.Version)
	switch {
	case err == nil && f.Version > NewestFormat:
		return Format{}, fmt.Errorf("it has format version %d and this build reads up to %d; %w",
			f.Version, NewestFormat, ErrNewerFormat)
	case err != nil || f.Version < FormatVersion || rest != "" && !f.Member:
		return Format{}, fmt.Errorf(
			"%s does not name a format version; restore it, or point --data at a Tandem data folder", path)
	case f.Version == MemberFormat:
		return Format{Version: FormatVersion, Member: true}, nil
	}
	return f, nil
}
