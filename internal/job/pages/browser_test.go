package pages_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/bss/bss"
	"github.com/bss/bss/samples"
)

// probePage opens each page in a narrow iframe, checks its layout, links, images and audio, and posts its observations.
const probePage = `<!DOCTYPE html><link rel="icon" href="data:,"><body><script>
async function inspectPage(page) {
	const frame = Object.assign(document.createElement("iframe"), {src: "/out/" + page, width: 360, height: 640});
	await new Promise(resolve => { frame.onload = resolve; document.body.append(frame); });
	const root = frame.contentDocument.documentElement, selectAll = query => [...root.querySelectorAll(query)];
	const observed = {Text: root.innerText, PlayedCount: 0, Defects: selectAll("script").slice(selectAll("audio").length ? 1 : 0).map(() => "a script besides that of the players")};
	if (root.scrollWidth > root.clientWidth) observed.Defects.push("wider than the viewport");
	for (const table of selectAll(".records")) if (table.parentNode.scrollWidth > table.parentNode.clientWidth) observed.Defects.push("a table overflows the viewport");
	if (selectAll(".banner")[0].getBoundingClientRect().top > 160) observed.Defects.push("the status banner is too far down");
	for (const resource of frame.contentWindow.performance.getEntriesByType("resource")) observed.Defects.push("loaded " + resource.name);
	for (const image of selectAll("img")) if (!image.naturalWidth) observed.Defects.push("a broken image");
	for (const link of selectAll("a")) {
		if (link.hash ? !root.querySelector(link.hash) : !(await fetch(link.href, {method: "HEAD"})).ok) observed.Defects.push("a broken link: " + link.href);
	}
	for (const audio of selectAll("audio")) {
		await audio.play();
		while (audio.currentTime == 0 && !audio.error) await new Promise(resolve => setTimeout(resolve, 10));
		if (!audio.error) observed.PlayedCount++;
		if (selectAll("audio").some(other => other != audio && !other.paused)) observed.Defects.push("two players at a time");
	}
	frame.remove();
	return observed;
}
(async () => {
	const observed = {};
	for (const page of %s) observed[page] = await inspectPage(page).catch(error => ({Defects: [String(error)]}));
	console.error("end of the probe");
	fetch("/observed", {method: "POST", body: JSON.stringify(observed)});
})();
</script>`

type pageObservation struct {
	Text        string
	PlayedCount int
	Defects     []string
}

func TestReportsInABrowser(t *testing.T) {
	browser, err := exec.LookPath("chromium")
	if err != nil || testing.Short() || runtime.GOOS == "windows" { // Windows does not allow these file names
		t.Skip("needs chromium on the PATH, and a long run")
	}
	expected := map[string]pageObservation{
		"demo/instant/report.html":      {Text: "Fitted nonlinearity", PlayedCount: 8},
		"demo/room/report.html":         {Text: "no single matrix", PlayedCount: 4},
		"demo/podcast/report.html":      {Text: "Bleed removal attenuates each output", PlayedCount: 4},
		"batch/report.html":             {Text: "<script> #1?%.csv"},
		"batch/a/table.csv/report.html": {Text: "<script>alert(1)</script>"},
		"pca/report.html":               {Text: "Learning curves"},
		"compare/report.html":           {Text: "Measured SIR (dB)"},
	}
	observations, console := runProbe(t, browser, writeReports(t), slices.Sorted(maps.Keys(expected)))
	for page, expected := range expected {
		if got := observations[page]; !strings.Contains(got.Text, expected.Text) || got.PlayedCount != expected.PlayedCount || len(got.Defects) > 0 {
			t.Errorf("%s: played %d of %d; defects %q; expected %q in:\n%s", page, got.PlayedCount, expected.PlayedCount, got.Defects, expected.Text, got.Text)
		}
	}
	if len(console) != 1 || !strings.Contains(console[0], "end of the probe") {
		t.Errorf("the console should contain only the probe's line, but has %q", console)
	}
}

// writeReports writes one report of each kind, and returns their directory.
func writeReports(t *testing.T) string {
	in, out := t.TempDir(), t.TempDir()
	x, err := samples.Generate(slices.Repeat([]string{"laplace"}, 14), 2500, 1)
	if err != nil {
		t.Fatal(err)
	}
	table := []byte("<script>alert(1)</script>,Fp1,Fp2,F3,F4,C3,Cz,C4,P3,P4,O1,O2,T7,T8\n")
	for sample := range x.Cols {
		for c := range x.Rows {
			table = fmt.Appendf(table, "%g,", x.Row(c)[sample])
		}
		table[len(table)-1] = '\n'
	}
	plainPath, specialPath := filepath.Join(in, "a", "table.csv"), filepath.Join(in, strings.Repeat("long_", 40)+"<script> #1?%.csv")
	errs := []error{os.Mkdir(filepath.Dir(plainPath), 0o777), os.WriteFile(plainPath, table, 0o666), os.WriteFile(specialPath, table, 0o666)}
	collectError := func(_ any, err error) { errs = append(errs, err) }
	ctx, o := t.Context(), bss.FileOptions{Report: true}
	collectError(bss.Demo(ctx, filepath.Join(out, "demo"), o))
	collectError(bss.Batch(ctx, []string{in}, filepath.Join(out, "batch"), bss.BatchOptions{FileOptions: o}))
	collectError(bss.PCAFile(ctx, specialPath, filepath.Join(out, "pca"), bss.PCAFileOptions{Report: true, Rule: "past", Components: 2}))
	collectError(bss.CompareFiles(ctx, nil, filepath.Join(out, "compare"), bss.CompareFileOptions{Report: true, Nonlinearities: []string{"tanh"}, Trials: 2}))
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
	return out
}

// runProbe runs probePage on pages in dir. It also returns the browser's console lines.
func runProbe(t *testing.T, browser, dir string, pages []string) (observations map[string]pageObservation, console []string) {
	posted := make(chan error, 1)
	mux := http.NewServeMux()
	mux.Handle("/out/", http.StripPrefix("/out/", http.FileServer(http.Dir(dir))))
	mux.HandleFunc("/probe", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, probePage, `["`+strings.Join(pages, `", "`)+`"]`) // a failure causes a timeout
	})
	mux.HandleFunc("/observed", func(_ http.ResponseWriter, r *http.Request) { posted <- json.NewDecoder(r.Body).Decode(&observations) })
	server := httptest.NewServer(mux)
	defer server.Close()

	profile, err := os.MkdirTemp("", "chromium")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(profile) }() // the browser's child processes may still be writing there
	flags := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update
		--disable-sync --mute-audio --autoplay-policy=no-user-gesture-required --enable-logging=stderr`)
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // as root it does not start otherwise
	}
	var log bytes.Buffer
	cmd := exec.Command(browser, append(flags, "--user-data-dir="+profile, server.URL+"/probe")...)
	cmd.Stderr, cmd.WaitDelay = &log, 5*time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err = <-posted:
	case err := <-exited:
		t.Fatalf("the browser exited early (%v):\n%s", err, &log)
	case <-time.After(2 * time.Minute):
		err = errors.New("the probe timed out")
	}
	_ = cmd.Process.Signal(syscall.SIGTERM) // fails only if the process has exited
	if exitError := <-exited; err != nil {
		t.Fatalf("%v (%v):\n%s", err, exitError, &log)
	}
	return observations, slices.DeleteFunc(strings.Split(log.String(), "\n"), func(line string) bool { return !strings.Contains(line, ":CONSOLE") })
}
