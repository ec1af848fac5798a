name: snnaudit
description: Audit a spiking neural network for fairness, and fail the job unless it passes.

inputs:
  model:
    description: The checkpoint to audit. Leave it out if `arguments` holds `--predictions`.
    default: ""
  data:
    description: Data sets, one on each line.
    default: ""
  hardware:
    description: Hardware profiles, one on each line.
    default: ""
  policy:
    description: A policy file.
    default: ""
  baseline:
    description: The folder of an earlier audit of the same images.
    default: ""
  arguments:
    description: Further arguments for `snnaudit check`, one on each line, such as `--limit=2000`.
    default: ""
  packages:
    description: What the model's code imports, one on each line, such as `snntorch==1.0.0`.
    default: ""
  out:
    description: The folder for the report.
    default: snnaudit-report
  artifact:
    description: The name to publish the report under, without predictions.parquet. Empty for none.
    default: snnaudit-report

outputs:
  verdict:
    description: "`pass`, `fail`, `inconclusive`, or `error` if there is no report."
    value: ${{ steps.audit.outputs.verdict }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install snnaudit
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PACKAGES: ${{ inputs.packages }}
      run: |
        if [ ! -x "$RUNNER_TEMP/snnaudit/bin/snnaudit" ]; then
          "$PYTHON" -m venv "$RUNNER_TEMP/snnaudit"
          "$RUNNER_TEMP/snnaudit/bin/pip" install --quiet "${GITHUB_ACTION_PATH}[nir,onnx]"
        fi
        if [ -n "$PACKAGES" ]; then
          printf '%s\n' "$PACKAGES" > "$RUNNER_TEMP/snnaudit/packages.txt"
          "$RUNNER_TEMP/snnaudit/bin/pip" install --quiet --requirement "$RUNNER_TEMP/snnaudit/packages.txt"
        fi

    - id: audit
      name: Audit
      shell: bash
      # Inputs reach the script as variables, so that none is ever read as shell code.
      env:
        MODEL: ${{ inputs.model }}
        DATA: ${{ inputs.data }}
        HARDWARE: ${{ inputs.hardware }}
        POLICY: ${{ inputs.policy }}
        BASELINE: ${{ inputs.baseline }}
        ARGUMENTS: ${{ inputs.arguments }}
        OUT: ${{ inputs.out }}
      run: |
        PATH="$RUNNER_TEMP/snnaudit/bin:$PATH"
        command=(snnaudit check "--out=$OUT")
        add() {
          while read -r line; do
            if [ -n "$line" ]; then command+=("$1$line"); fi
          done <<< "$2"
        }
        add --data= "$DATA"
        add --hw= "$HARDWARE"
        add --policy= "$POLICY"
        add --baseline= "$BASELINE"
        add "" "$ARGUMENTS"
        if [ -n "$MODEL" ]; then command+=(-- "$MODEL"); fi

        # The report holds names from the data; the runner must not take one for a command.
        token=$(python -c 'import secrets; print(secrets.token_hex())')
        echo "::stop-commands::$token"
        code=0
        "${command[@]}" 2>&1 || code=$?
        echo "::$token::"

        verdict=error
        if [[ $code == [013] ]]; then
          verdict=$(python -c 'import json, sys; print(json.load(sys.stdin.buffer)["verdict"])' < "$OUT/report.json")
        fi
        echo "verdict=$verdict" >> "$GITHUB_OUTPUT"
        exit "$code"

    - name: Publish the report
      if: ${{ !cancelled() && inputs.artifact != '' && steps.audit.outputs.verdict != '' && steps.audit.outputs.verdict != 'error' }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: |
          ${{ inputs.out }}/report.html
          ${{ inputs.out }}/report.json
          ${{ inputs.out }}/summary.md
          ${{ inputs.out }}/junit.xml
          ${{ inputs.out }}/checks.csv
          ${{ inputs.out }}/groups.csv
