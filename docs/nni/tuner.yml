# The outer study as the tuner. It and the trial command take the same options.
experimentName: ant-nas digits
searchSpaceFile: digits.json  # from: ant-nas nni-space --study digits
trialCommand: ant-nas nni-trial --study digits --out runs/digits
trialConcurrency: 1
maxTrialNumber: 10
tuner:
  className: ant_nas.nni.OptunaTuner
  codeDirectory: .
  classArgs: {study: digits, out: runs/digits, optimize_mode: minimize}
nniManagerIp: 127.0.0.1
trainingService: {platform: local}
