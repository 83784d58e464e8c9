package lmser_test

import (
	"testing"

	"github.com/bss/bss/lmser"
)

// The paper concludes that the sigmoid makes these rules perform true PCA.
func TestSigmoidFindsEigenvectorsOnlyOnSomeData(t *testing.T) {
	for _, rule := range []lmser.Rule{lmser.NonlinearOja, lmser.NonlinearLMSER, lmser.SimplifiedLMSER} {
		if planeAngle, axisAngle := trainOnRing(rule, generateRing(1)); planeAngle > 1 || axisAngle < 40 {
			t.Errorf("%s on the ellipse: %.1f degrees from the plane and %.1f from the axes; expected its diagonals", rule, planeAngle, axisAngle)
		}
		if _, axisAngle := trainOnRing(rule, generateRing(0.5)); axisAngle > 2 {
			t.Errorf("%s on the superellipse: %.1f degrees from the axes", rule, axisAngle)
		}
	}
}
