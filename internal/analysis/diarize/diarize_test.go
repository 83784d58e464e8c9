package diarize_test

import (
	"testing"

	"github.com/bss/bss/internal/analysis/diarize"
	"github.com/bss/bss/internal/analysis/spatial"
	. "github.com/bss/bss/internal/scenariotest"
	"github.com/bss/bss/samples"
)

func findSpeakers(t *testing.T, recording samples.Take, requestedCount int) diarize.Result {
	r := Must(spatial.BuildTrainingSet(t.Context(), recording)).Normalize(recording)
	return Must(diarize.FindSpeakers(t.Context(), r, Must(spatial.ComputeStatistics(t.Context(), r, spatial.ChooseFFTSize(spatial.ShortWindowSeconds, recording.Info()))), requestedCount))
}

// findActiveSpeakers returns the speakers who have a turn within marginSeconds of the given time.
func findActiveSpeakers(recording samples.Take, seconds, marginSeconds float64) (speakers []int) {
	for _, turn := range recording.Turns {
		if seconds > turn.From-marginSeconds && seconds < turn.To+marginSeconds {
			speakers = append(speakers, turn.Talker)
		}
	}
	return speakers
}

func TestFindSpeakersCountsAndLabelsSpeakers(t *testing.T) {
	SkipIfShort(t)
	for name, conversation := range map[string]samples.Conversation{
		"two in noise":                    {Room: samples.Table(2, 4), Seconds: 14, SNR: 10},
		"four at two microphones":         {Room: samples.Table(4, 2), Seconds: 28, SNR: 25},
		"three moving":                    {Room: samples.Table(3, 4), Seconds: 28, SNR: 30, Sway: 0.04},
		"two moving with reverberation":   {Room: samples.Room{Microphones: 4, Sources: 2, Radius: 0.1, Distance: 1.3, Reverberation: 0.4}, Seconds: 14, SNR: 33, Sway: 0.04},
		"four far from their microphones": {Room: samples.Room{Sources: 4, Radius: 0.5, Distance: 0.36}, Seconds: 15, SNR: 30},
		"three with long reverberation":   {Room: samples.Room{Sources: 3, Microphones: 3, Radius: 0.05, Distance: 1.2, Reverberation: 0.5}, SNR: 30},
	} {
		recording := RecordConversation(conversation)
		got := findSpeakers(t, recording, 0)
		if got.SpeakerCount != conversation.Room.Sources || got.ForcedCount > 0 {
			t.Errorf("%s: got %d speakers (%d forced), expected %d", name, got.SpeakerCount, got.ForcedCount, conversation.Room.Sources)
			continue
		}
		var correctCount, scoredCount int
		for k, label := range got.Labels {
			if expected := findActiveSpeakers(recording, (float64(k)+0.5)*float64(got.BlockLength)/recording.Rate, 0.2); label >= 0 && len(expected) == 1 {
				if scoredCount++; findActiveSpeakers(recording, float64(got.FindLongestTurn(label))/recording.Rate+1, 0)[0] == expected[0] {
					correctCount++
				}
			}
		}
		if correctCount < scoredCount*98/100 || scoredCount < len(got.Labels)/2 {
			t.Errorf("%s: %d of %d scored blocks have the correct speaker; there are %d blocks", name, correctCount, scoredCount, len(got.Labels))
		}
	}
}

func TestFindSpeakersReturnsZeroWithoutTurns(t *testing.T) {
	for speakerCount := 1; speakerCount <= 2; speakerCount++ {
		if got := findSpeakers(t, RecordConversation(samples.Conversation{Room: samples.Table(speakerCount, 2), Seconds: 7, SNR: 30, Turns: samples.AtOnce(speakerCount, 7)}), 0); got.SpeakerCount != 0 {
			t.Errorf("%d simultaneous speakers: got speaker count %d, expected 0", speakerCount, got.SpeakerCount)
		}
	}
}

func TestOverlappingSpeakersWhoMoveTakeNoTurns(t *testing.T) {
	SkipIfShort(t)
	for seed := range uint64(4) {
		room := samples.Table(2, 3)
		room.Seed = seed
		recording := RecordConversation(samples.Conversation{Room: room, Seconds: 12, SNR: 30, Sway: 0.06, Turns: samples.AtOnce(2, 12)})
		if got := findSpeakers(t, recording, 2); got.SpeakerCount > 1 {
			t.Errorf("room %d: %d speakers take turns", seed, got.SpeakerCount)
		}
	}
}

func TestRequestedCountSplitsAdjacentSpeakersOnly(t *testing.T) {
	SkipIfShort(t)
	moving := RecordConversation(samples.Conversation{Room: samples.Table(1, 4), SNR: 30, Sway: 0.05})
	if got := findSpeakers(t, moving, 3); got.SpeakerCount != 1 {
		t.Errorf("one speaker who moves: got %d speakers", got.SpeakerCount)
	}
	turns := []samples.Turn{{To: 3}, {Talker: 1, From: 3, To: 6}, {From: 6, To: 9}, {Talker: 1, From: 9, To: 12}}
	adjacent := RecordConversation(samples.Conversation{Room: samples.Room{Sources: 16, Microphones: 2, Radius: 0.02, Distance: 0.25}, Seconds: 12, SNR: 30, Turns: turns})
	if unconstrained, constrained := findSpeakers(t, adjacent, 0), findSpeakers(t, adjacent, 2); unconstrained.SpeakerCount != 1 || constrained.SpeakerCount != 2 || constrained.ForcedCount != 1 {
		t.Errorf("got %d adjacent speakers, and %d (%d forced) when 2 were requested; expected 1, and 2 (1 forced)", unconstrained.SpeakerCount, constrained.SpeakerCount, constrained.ForcedCount)
	}
}
