// Release builds an archive and a Python wheel for each supported platform in the directory dist. The wheels
// need hatchling in the interpreter $PYTHON, by default python3. Run it from the root of the repository:
//
//	go run ./internal/release v1.0.0
package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: go run ./internal/release VERSION")
	}
	if err := buildRelease(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func buildRelease(version string) error {
	if err := os.MkdirAll("dist", 0o755); err != nil {
		return err
	}
	for _, goos := range []string{"linux", "darwin", "windows"} {
		for _, goarch := range []string{"amd64", "arm64"} {
			name, archive, err := buildArchive(version, goos, goarch)
			if err == nil {
				err = os.WriteFile(filepath.Join("dist", name), archive, 0o644)
			}
			if err != nil {
				return fmt.Errorf("%s/%s: %w", goos, goarch, err)
			}
		}
	}
	return writeChecksums("dist")
}

// writeChecksums lists every archive and wheel of directory in SHA256SUMS, and on standard output.
func writeChecksums(directory string) error {
	paths, err := filepath.Glob(filepath.Join(directory, "bss*"))
	if err != nil {
		return err
	}
	var checksums []byte
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		checksums = fmt.Appendf(checksums, "%x  %s\n", sha256.Sum256(content), filepath.Base(path))
		fmt.Println(path)
	}
	return os.WriteFile(filepath.Join(directory, "SHA256SUMS"), checksums, 0o644)
}

// buildWheel writes a wheel to dist with the binary and the notices of directory. environment names the platform.
func buildWheel(version, directory string, environment []string) error {
	command := exec.Command(cmp.Or(os.Getenv("PYTHON"), "python3"), "-m", "hatchling", "build", "--target", "wheel", "--directory", filepath.Join("..", "dist"))
	command.Dir, command.Env = "python", append(environment, "BSS_VERSION="+version, "BSS_RELEASE_DIRECTORY="+directory)
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("cannot build the wheel: %w\n%s", err, output)
	}
	return nil
}

func buildArchive(version, goos, goarch string) (name string, archive []byte, err error) {
	stagingDirectory, err := os.MkdirTemp("", "bss-release")
	if err != nil {
		return "", nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(stagingDirectory)) }()
	name = strings.Join([]string{"bss", version, goos, goarch}, "_")
	directory := filepath.Join(stagingDirectory, name)
	if err = os.CopyFS(filepath.Join(directory, "docs"), os.DirFS("docs")); err != nil {
		return "", nil, err
	}
	buildCommand := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w -X main.version="+version, "-o", directory, "./cmd/bss")
	buildCommand.Env, buildCommand.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+goos, "GOARCH="+goarch), os.Stderr
	if err = errors.Join(buildCommand.Run(), copyNotices(directory)); err != nil {
		return "", nil, err
	}
	if err = buildWheel(version, directory, buildCommand.Env); err != nil {
		return "", nil, err
	}
	var buffer bytes.Buffer
	if goos == "windows" {
		name, err = name+".zip", writeArchive(zip.NewWriter(&buffer), stagingDirectory)
	} else {
		compressor := gzip.NewWriter(&buffer)
		name, err = name+".tar.gz", errors.Join(writeArchive(tar.NewWriter(compressor), stagingDirectory), compressor.Close())
	}
	return name, buffer.Bytes(), err
}

type archiver interface {
	AddFS(fs.FS) error
	io.Closer
}

func writeArchive(w archiver, directory string) error {
	return errors.Join(w.AddFS(os.DirFS(directory)), w.Close())
}

// copyNotices copies the README, changelog, credits and the licence of every linked module to directory.
func copyNotices(directory string) error {
	moduleList, err := exec.Command("go", "list", "-deps", "-f", "{{if .Module}}{{.Module.Dir}}{{else}}{{.Root}}{{end}}", "./cmd/bss").Output()
	if err != nil {
		return err
	}
	sourceByDestination := map[string]string{}
	for _, name := range []string{"README.md", "CHANGELOG.md", "LICENSE", "samples/CREDITS.md"} {
		sourceByDestination[name] = name
	}
	for _, moduleDirectory := range slices.Compact(slices.Sorted(strings.SplitSeq(strings.TrimSpace(string(moduleList)), "\n"))) {
		licences, _ := filepath.Glob(filepath.Join(moduleDirectory, "LICENSE*"))
		for _, licence := range licences {
			sourceByDestination[filepath.Join("licences", filepath.Base(moduleDirectory)+"-"+filepath.Base(licence))] = licence
		}
	}
	for destination, source := range sourceByDestination {
		destination = filepath.Join(directory, destination)
		content, err := os.ReadFile(source)
		if err = errors.Join(err, os.MkdirAll(filepath.Dir(destination), 0o755), os.WriteFile(destination, content, 0o644)); err != nil {
			return err
		}
	}
	return nil
}
