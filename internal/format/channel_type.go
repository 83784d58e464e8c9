package format

import (
	"strings"

	"github.com/bss/bss/series"
)

// ReasonMarkedBad is the exclusion reason of a channel that its file or a sidecar marks as bad.
const ReasonMarkedBad = "marked bad"

// ParseChannelType maps a BIDS, EEGLAB or MNE channel type to a kind. isNonBiosignal is true
// for a known type that is neither a biopotential nor MEG.
func ParseChannelType(channelType string) (kind series.Kind, isNonBiosignal bool) {
	switch strings.ToUpper(strings.TrimSpace(channelType)) {
	case "EEG", "SEEG", "ECOG", "DBS":
		return series.EEG, false
	case "EOG", "HEOG", "VEOG":
		return series.EOG, false
	case "ECG", "EKG":
		return series.ECG, false
	case "EMG":
		return series.EMG, false
	case "MAG", "MEGMAG":
		return series.Magnetometer, false
	case "GRAD", "MEGGRADAXIAL", "MEGGRADPLANAR":
		return series.Gradiometer, false
	case "MISC", "OTHER", "TRIG", "STIM", "AUDIO", "ADC", "DAC", "SYSCLOCK", "RESP", "GSR", "PPG", "TEMP", "PD", "EYEGAZE", "PUPIL",
		"MEGREFMAG", "MEGREFGRADAXIAL", "MEGREFGRADPLANAR", "REF_MEG", "MEGOTHER", "HLU", "FITERR", "CHPI",
		"ACCEL", "ANGACCEL", "GYRO", "MAGN", "POS", "ORNT", "VEL", "JNTANG", "LATENCY",
		"NIRSCWAMPLITUDE", "NIRSCWFLUORESCENSEAMPLITUDE", "NIRSCWOPTICALDENSITY", "NIRSCWHBO", "NIRSCWHBR", "NIRSCWMUA",
		"HBO", "HBR", "FNIRS", "BIO", "EXCI", "IAS", "SYST", "GOF", "DIPOLE", "TEMPERATURE", "EYETRACK":
		return "", true
	}
	return "", false
}

// ExcludeFlagged excludes each signal i with flagged[i], unless fewer than two signals would
// remain: in that case the flagged signals are the file's main content.
func (f *File) ExcludeFlagged(reason string, flagged []bool) {
	remainingCount := 0
	for i, s := range f.Signals {
		if s.ExclusionReason == "" && !flagged[i] {
			remainingCount++
		}
	}
	for i, s := range f.Signals {
		if remainingCount >= 2 && s.ExclusionReason == "" && flagged[i] {
			f.Signals[i].ExclusionReason = reason
		}
	}
}

// ReasonNotBiosignal is the exclusion reason of a channel whose type [ParseChannelType] reports as no biosignal.
const ReasonNotBiosignal = "not a biosignal"

// MicrovoltsPerUnit returns the value of unit in µV, or zero if it is not a unit of voltage.
func MicrovoltsPerUnit(unit string) float64 {
	switch unit {
	case "V":
		return 1e6
	case "mV":
		return 1e3
	case "µV", "μV", "uV", "uv":
		return 1
	case "nV":
		return 1e-3
	}
	return 0
}

// NewFullReader returns a reader of the channels of f plus the excluded signals, if those have
// the same rate and the format stores only signals. channelRows gives each channel's row in r.
func (f *File) NewFullReader() (r series.Reader, signals []Signal, channelRows []int) {
	multirate, isMultirate := f.Content.(Multirate)
	_, isMultifile := f.Content.(Multifile)
	info, signalIndices := f.Info, []int(nil)
	info.Channels = nil
	for i, row := range InvertSelection(f.Selected, len(f.Signals)) {
		s := f.Signals[i]
		if row >= 0 {
			s, channelRows = Signal{Channel: f.Info.Channels[row]}, append(channelRows, len(signalIndices))
		}
		if row >= 0 || isMultifile || isMultirate && multirate.Signal(i).Info().Frames == info.Frames {
			signalIndices, signals, info.Channels = append(signalIndices, i), append(signals, s), append(info.Channels, s.Channel)
		}
	}
	return series.Lazy{Description: info, Read: func(dst series.Block, startSample int) error {
		if err := f.Content.Read(dst, signalIndices, startSample); err != nil {
			return f.WrapError(err)
		}
		return nil
	}}, signals, channelRows
}
