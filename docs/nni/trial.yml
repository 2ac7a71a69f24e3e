# NNI's own tuner and assessor, with one tree a trial.
experimentName: ant-nas digits
searchSpaceFile: digits.json  # from: ant-nas nni-space --study digits
trialCommand: ant-nas nni-trial --study digits
trialConcurrency: 1
maxTrialNumber: 10
tuner: {name: TPE, classArgs: {optimize_mode: minimize}}
assessor: {name: Medianstop, classArgs: {optimize_mode: minimize, start_step: 4}}
nniManagerIp: 127.0.0.1
trainingService: {platform: local}
