from ai_eval.cli.main import entry

entry()
