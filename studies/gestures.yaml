format: 1
description: Five gestures of a simulated wand, by ten people; no download
extends: signals
time: 60s
data: {standard: gestures, target: gesture, window: 2s, hop: 0.5s}
split: {group: person}
