- name: mend-half
  instructions: The function in half.py rounds down, and should not. Mend it.
  capabilities: [filesystem, shell, process]
  files:
    half.py: |
      def half(n): return n // 2
  answer: sed -i 's,//,/,' half.py
  tests:
    test_half.py: |
      import unittest
      from half import half

      class Half(unittest.TestCase):
          def test_odd(self):
              self.assertEqual(half(3), 1.5)
  verifier:
    kind: suite
    settings: {run: PYTHONPATH=/tests python3 -m unittest -v test_half, format: unittest}

- name: shout
  instructions: Write shout.sh, which prints its input in capitals.
  capabilities: [filesystem, shell, process]
  answer: echo 'tr a-z A-Z' > shout.sh
  verifier:
    kind: cases
    settings: {run: bash shout.sh, inputs: [hoe, rake], outputs: [HOE, RAKE]}
