package browsertest

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/require"
)

var screenshots = flag.String("screenshots", "", "`folder` in which to keep screenshots")

// A browser is a tab in which pages cannot run JavaScript. The test's own expressions still run.
type browser struct {
	*testing.T
	tab context.Context
}

func startBrowser(t *testing.T) browser {
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("RATELAYER_REQUIRE_CHROMIUM") == "1" {
		t.Fatalf("RATELAYER_REQUIRE_CHROMIUM is set: %v", err)
	} else if err != nil {
		t.Skip("chromium is not on PATH")
	}
	// The defaults include --disable-background-networking and, for root alone, --no-sandbox.
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		// No name resolves, so the browser can reach nothing but loopback.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)

	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1100, 800))
	_, err = chromedp.Call(ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	require.NoError(t, err)
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	require.NoError(b, chromedp.Do(b.tab, steps...))
}

// load does steps that lead to another page, and waits for it.
func (b browser) load(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	_, err := chromedp.RunResponse(b.tab, steps...)
	require.NoError(b, err)
}

func evaluate[T string | bool](b browser, expression string) T {
	b.Helper()
	value, err := chromedp.Run(b.tab, chromedp.Evaluate[T](expression))
	require.NoError(b, err)
	return value
}

func (b browser) text(selector string) string {
	b.Helper()
	return evaluate[string](b, fmt.Sprintf("document.querySelector(%q).innerText", selector))
}

// tabTo presses Tab until the focus is on an element that matches, and is visibly so.
func (b browser) tabTo(selector string) {
	b.Helper()
	for range 100 {
		b.do(chromedp.KeyEvent(kb.Tab))
		if evaluate[bool](b, fmt.Sprintf("document.activeElement.matches(%q)", selector)) {
			require.Equal(b, "solid", evaluate[string](b, "getComputedStyle(document.activeElement).outlineStyle"))
			return
		}
	}
	b.Fatalf("Tab does not reach %s", selector)
}

// enter tabs to an element, types text there, and presses Enter.
func (b browser) enter(selector, text string) {
	b.Helper()
	b.tabTo(selector)
	b.load(chromedp.KeyEvent(text + kb.Enter))
}

func (b browser) setColorScheme(scheme string) {
	_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(b, err)
}

func (b browser) screenshot(name string) {
	if *screenshots != "" {
		png, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
		require.NoError(b, err)
		require.NoError(b, os.MkdirAll(*screenshots, 0o750))
		require.NoError(b, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o600))
	}
}
