// Runs the upstream Gateway API conformance suite, unmodified. `make conformance` passes the flags.
package conformance

import (
	"testing"

	"sigs.k8s.io/gateway-api/conformance"
)

func TestConformance(t *testing.T) {
	conformance.RunConformance(t)
}
