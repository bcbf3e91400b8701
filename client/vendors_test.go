package client_test

import (
	"testing"

	"github.com/ratelayer/ratelayer/internal/testkit/vendortest"
)

func TestBulkJobAgainstEachVendor(t *testing.T) {
	t.Parallel()
	for _, c := range vendortest.Cases() {
		t.Run(c.Name, func(t *testing.T) { c.AssertFewRefusals(t, c.Refusals) })
	}
}
